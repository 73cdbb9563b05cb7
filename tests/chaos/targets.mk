# docs/chaos.md describes these. Without CHAOS_SEED each run picks a seed, and prints it.
CHAOS_SEED ?=

.PHONY: chaos chaos-gpu

chaos: CHAOS_SECONDS ?= 3600
chaos: all $(VENV)/ready
	TRANCHE_CHAOS_SECONDS=$(CHAOS_SECONDS) TRANCHE_CHAOS_SEED=$(CHAOS_SEED) \
	  $(VENV)/bin/pytest -s tests/chaos/test_chaos.py::test_for_a_long_time

# With the machine's own Python, as for test-gpu.
chaos-gpu: CHAOS_SECONDS ?= 300
chaos-gpu: all
	TRANCHE_CHAOS_SECONDS=$(CHAOS_SECONDS) TRANCHE_CHAOS_SEED=$(CHAOS_SEED) \
	  python3 -m pytest -s --gpu tests/chaos/test_chaos.py::test_on_a_card
