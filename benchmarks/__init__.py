"""Benchmarks of Tranche beside their native baselines. Run `python3 -m benchmarks --help`."""
