add_executable(tranche_demo_worker worker.cpp)
set_target_properties(tranche_demo_worker PROPERTIES OUTPUT_NAME demo-worker)
target_link_libraries(tranche_demo_worker PRIVATE tranche_abi)
target_link_options(tranche_demo_worker PRIVATE -static-libstdc++ -static-libgcc)
