add_executable(tranche_demo_worker worker.cpp)
set_target_properties(tranche_demo_worker PROPERTIES OUTPUT_NAME tranche-demo)
target_link_libraries(tranche_demo_worker PRIVATE tranche_abi)
target_link_options(tranche_demo_worker PRIVATE -static-libstdc++ -static-libgcc)
# Copies of the Compose example have this name.
add_custom_command(TARGET tranche_demo_worker POST_BUILD WORKING_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  COMMAND ${CMAKE_COMMAND} -E create_symlink tranche-demo demo-worker)
