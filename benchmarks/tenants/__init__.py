"""Ordinary PyTorch programs that know nothing of Tranche, each a long-lived worker (see `channel`)."""
