# `make run` and `make test` install what is missing, build, and then do their job.
BUILD ?= build
VENV ?= .venv
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
GUIDELLM := build-guidellm
export TRANCHE_BUILD_DIR := $(abspath $(BUILD))

.PHONY: all run install package test test-cluster test-fresh test-gpu bench figures lint sanitize sanitized-build format clean packages configure previous venv guidellm

all: configure
	@cmake --build $(BUILD) --target product

run: all
	@examples/demo/demo.sh $(BUILD)/bin

install: all
	cmake --install $(BUILD) --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))" --strip

package: all
	@tools/install-packages.sh package
	cpack --config $(BUILD)/CPackConfig.cmake

test: configure previous $(VENV)/ready
	@tools/install-packages.sh test
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure -j $(JOBS)
	$(VENV)/bin/pytest -n $(JOBS) --ignore tests/cluster

# Each file has a cluster of its own, and its tests run in order.
test-cluster: all $(VENV)/ready
	@tools/install-packages.sh cluster
	tests/cluster/install.sh build-cluster
	cmake --build $(BUILD) --target tranche-kube container_probe
	$(VENV)/bin/pytest -n $(JOBS) --dist loadfile tests/cluster

test-fresh: package
	@tools/install-packages.sh fresh
	tests/install/fresh.sh $(BUILD)-fresh $(BUILD)/packages

# These two use the machine's own Python, which has the frameworks. Tests that read the whole card's figures or start
# an MPS server of their own run one at a time.
test-gpu: configure
	cmake --build $(BUILD)
	python3 -m pytest --gpu -m contract tests/contract
	python3 -m pytest --gpu -m contract tests/guest
	python3 -m pytest --gpu -m gpu -n 4 tests/gpu
	python3 -m pytest --gpu -m gpu tests/gpu/test_full_card.py

bench: all
	python3 -m benchmarks --tranche $(BUILD)/bin/tranche --out results

figures: all
	cmake --build $(BUILD) --target ferry_rate
	python3 -m benchmarks.figures --build $(BUILD)

lint: configure $(VENV)/ready
	@tools/install-packages.sh lint
	tools/lint.sh $(BUILD) $(VENV)

sanitize: configure
	cmake --build $(BUILD) --target tranche_guest tranche_sim
	@$(MAKE) --no-print-directory sanitized-build
	ctest --test-dir $(BUILD)-sanitize --output-on-failure -j $(JOBS)

# It only reads $(BUILD), so it can run beside the tests. clang compiles sanitized code in half of g++'s time.
sanitized-build: packages
	@tools/install-packages.sh sanitize
	CXX="$${CXX:-$$(command -v clang++-22 || echo c++)}" cmake -S . -B $(BUILD)-sanitize -G Ninja \
	  -DTRANCHE_SANITIZE=address,undefined -DTRANCHE_BORROW_FROM=$(TRANCHE_BUILD_DIR)
	cmake --build $(BUILD)-sanitize --target unit_tests

format: $(VENV)/ready
	git ls-files '*.h' '*.cpp' '*.cu' | xargs clang-format -i
	$(VENV)/bin/ruff format

clean:
	rm -rf $(BUILD) $(BUILD)-sanitize $(BUILD)-previous

packages:
	@tools/install-packages.sh build

configure: packages
	@test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja

previous: packages
	@tests/compat/previous.sh $(BUILD)-previous

venv: $(VENV)/ready

$(VENV)/ready: tests/requirements.txt | packages
	/usr/bin/python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r tests/requirements.txt
	@touch $@

guidellm: $(GUIDELLM)/ready

# Apart from the tests' own packages, whose versions it would hold back. Most of it is never imported, so needs no compiling.
$(GUIDELLM)/ready: tests/engines/guidellm-requirements.txt | packages
	/usr/bin/python3 -m venv $(GUIDELLM)
	$(GUIDELLM)/bin/pip install --quiet --disable-pip-version-check --no-compile -r $<
	@touch $@

include $(wildcard tests/*/targets.mk)
