"""Ordinary CUDA programs that know nothing of Tranche, each a long-lived worker (see `channel`)."""
