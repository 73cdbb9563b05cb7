# `make fuzz` and `make tsan`; see docs/hardening.md.
FUZZ_SECONDS ?= 30
FUZZ_TARGETS ?=
TSAN_TESTS ?=
CLANG = $$(command -v clang++-22 || echo clang++)

.PHONY: fuzz tsan

fuzz: packages
	@tools/install-packages.sh sanitize
	CXX="$(CLANG)" cmake -S . -B $(BUILD)-fuzz -G Ninja \
	  -DTRANCHE_SANITIZE=address,undefined,fuzzer-no-link -DCMAKE_CXX_FLAGS=-D_GLIBCXX_ASSERTIONS
	cmake --build $(BUILD)-fuzz -j $(JOBS) --target tranche-fuzz
	tests/fuzz/fuzz.sh $(BUILD)-fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

tsan: configure $(VENV)/ready
	@tools/install-packages.sh sanitize
	cmake --build $(BUILD) -j $(JOBS) --target tranche_guest tranche_sim
	CXX="$(CLANG)" cmake -S . -B $(BUILD)-tsan -G Ninja -DTRANCHE_SANITIZE=thread -DTRANCHE_BORROW_FROM=$(TRANCHE_BUILD_DIR)
	cmake --build $(BUILD)-tsan -j $(JOBS) --target tranche control_test guest_test host_test store_test telemetry_test
	JOBS=$(JOBS) tests/fuzz/tsan.sh $(BUILD)-tsan $(VENV) $(TSAN_TESTS)
