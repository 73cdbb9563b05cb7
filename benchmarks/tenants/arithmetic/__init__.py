"""A compute-bound tenant on the bare driver API, which starts in about a second."""
