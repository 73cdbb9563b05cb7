# Nobody reads a daemon's standard error or exit status, so reports go to files. The place is compiled in, because some
# of Tranche's processes get next to no environment.
if(TRANCHE_SANITIZE STREQUAL "thread")
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/tsan_options.cpp CONTENT [[
extern "C" const char* __tsan_default_options() { return "log_path='@PROJECT_BINARY_DIR@/tsan/report'"; }
// An exception that a future carries is freed by its last holder. libstdc++ counts those where the sanitizer cannot see.
extern "C" const char* __tsan_default_suppressions() { return "race:std::__exception_ptr::exception_ptr::_M_release"; }
]])
endif()

function(tranche_sanitize target)
  if(TRANCHE_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${TRANCHE_SANITIZE} -fno-sanitize-recover=all -O0 -g1)
    # clang blames the callers of std::stable_sort for what libstdc++ 12 uses inside it.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
    target_link_options(${target} PRIVATE -fsanitize=${TRANCHE_SANITIZE})
  endif()
  get_target_property(type ${target} TYPE)
  if(TRANCHE_SANITIZE STREQUAL "thread" AND type STREQUAL "EXECUTABLE")
    target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/tsan_options.cpp)
  endif()
endfunction()

# fmt's own targets either link a shared library or put all of its code in every file. src/base compiles that code once.
find_package(fmt REQUIRED)
add_library(fmt_headers INTERFACE)
target_include_directories(fmt_headers SYSTEM INTERFACE $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)

include(${CMAKE_CURRENT_LIST_DIR}/Precompiled.cmake)

# tranche_library(NAME SOURCES file... [USES target...]) defines the static library tranche_NAME.
function(tranche_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_library(tranche_${name} STATIC ${ARG_SOURCES})
  target_link_libraries(tranche_${name} PUBLIC ${ARG_USES})
  tranche_sanitize(tranche_${name})
  tranche_precompile(tranche_${name} library)
endfunction()

# tranche_unit_test(NAME SOURCES file... [USES target...]) defines a GoogleTest program, and adds it to `unit_tests`.
add_custom_target(unit_tests)
function(tranche_unit_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${ARG_USES} GTest::gmock GTest::gtest_main)
  tranche_sanitize(${name}_test)
  tranche_precompile(${name}_test test)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 300)
  add_dependencies(unit_tests ${name}_test)
endfunction()
