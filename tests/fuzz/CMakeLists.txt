set(guest ${PROJECT_SOURCE_DIR}/src/guest)
add_library(fuzz_targets STATIC documents.cpp guest.cpp host.cpp kube.cpp metrics.cpp reports.cpp spellings.cpp streams.cpp
  target.cpp ${guest}/link/uuids.cpp ${guest}/swap/cores.cpp)
target_compile_options(fuzz_targets PRIVATE -O0)
target_link_libraries(fuzz_targets PUBLIC tranche_bench tranche_device tranche_kube tranche_profile tranche_rightsize)
if(TARGET tranche_nri)
  target_sources(fuzz_targets PRIVATE nri.cpp)
  target_link_libraries(fuzz_targets PUBLIC tranche_nri)
  target_compile_definitions(fuzz_targets PRIVATE TRANCHE_FUZZ_NRI)
endif()
tranche_sanitize(fuzz_targets)

tranche_unit_test(fuzz SOURCES replay_test.cpp USES fuzz_targets)
target_compile_definitions(fuzz_test PRIVATE FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/findings")

if(TRANCHE_SANITIZE MATCHES "fuzzer")
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a
    OUTPUT_VARIABLE libfuzzer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_executable(tranche-fuzz main.cpp)
  target_link_libraries(tranche-fuzz PRIVATE fuzz_targets ${libfuzzer})
  tranche_sanitize(tranche-fuzz)
endif()
