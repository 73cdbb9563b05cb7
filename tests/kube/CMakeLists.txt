find_package(rapidcheck REQUIRED)
tranche_unit_test(kube SOURCES kubectl_test.cpp lodging_test.cpp node_test.cpp offers_test.cpp USES tranche_kube rapidcheck)
target_compile_definitions(kube_test PRIVATE SOME_LIBRARY="$<TARGET_FILE:tranche_guest>")
add_dependencies(kube_test tranche_guest)
