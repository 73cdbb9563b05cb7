# What `cmake --install` puts under a prefix. The program finds its libraries in ../lib, so the layout is fixed and the
# tree can be moved.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME tranche)
set(manual_page ${PROJECT_BINARY_DIR}/tranche.1)
add_custom_command(OUTPUT ${manual_page}
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:tranche> -DVERSION=${PROJECT_VERSION} -DOUTPUT=${manual_page}
    -DTEMPLATE=${PROJECT_SOURCE_DIR}/deploy/man/tranche.1.in -P ${CMAKE_CURRENT_LIST_DIR}/ManualPage.cmake
  DEPENDS tranche ${PROJECT_SOURCE_DIR}/deploy/man/tranche.1.in ${CMAKE_CURRENT_LIST_DIR}/ManualPage.cmake
  COMMENT "Writing the manual page" VERBATIM)
add_custom_target(manual_page ALL DEPENDS ${manual_page})
add_dependencies(product manual_page)

install(TARGETS tranche tranche_demo_worker DESTINATION bin)
install(TARGETS tranche_guest DESTINATION lib)
install(TARGETS tranche_sim_cuda tranche_sim_nvml tranche_sim_mps DESTINATION lib/tranche-sim)
install(FILES deploy/systemd/tranche.service DESTINATION lib/systemd/system)

install(FILES ${manual_page} DESTINATION share/man/man1)
install(FILES deploy/completions/tranche.bash DESTINATION share/bash-completion/completions RENAME tranche)
install(FILES deploy/completions/tranche.zsh DESTINATION share/zsh/site-functions RENAME _tranche)
install(FILES deploy/completions/tranche.fish DESTINATION share/fish/vendor_completions.d)
install(FILES deploy/systemd/config.yaml DESTINATION share/tranche)

# Laid out as in the repository, so that the manual's links work.
set(documents share/doc/tranche)
install(FILES README.md LICENSE DESTINATION ${documents})
install(DIRECTORY api docs examples DESTINATION ${documents} USE_SOURCE_PERMISSIONS PATTERN CMakeLists.txt EXCLUDE)
install(DIRECTORY deploy/helm deploy/monitoring DESTINATION ${documents}/deploy)
install(DIRECTORY benchmarks/results DESTINATION ${documents}/benchmarks)

# The program has these inside it. Debian and Ubuntu keep their notices here.
file(GLOB notices /usr/share/doc/libboost*[0-9]-dev/copyright)
foreach(package libcli11-dev libfmt-dev libsqlite3-dev libssl-dev libyaml-cpp-dev nlohmann-json3-dev)
  list(APPEND notices /usr/share/doc/${package}/copyright)
endforeach()
foreach(notice IN LISTS notices TRANCHE_CHART_LICENCE)
  cmake_path(GET notice PARENT_PATH package)
  cmake_path(GET package FILENAME package)
  install(FILES ${notice} DESTINATION ${documents}/notices RENAME ${package} OPTIONAL)
endforeach()

include(${CMAKE_CURRENT_LIST_DIR}/Packages.cmake)
