# All that needs no gRPC.
tranche_library(kube
  SOURCES plan/allotment.cpp plan/claim_config.cpp plan/claims.cpp plan/fractions.cpp plan/labels.cpp plan/mps_pod.cpp
    plan/nvidia_config.cpp plan/offers.cpp plan/replicas.cpp plan/settings.cpp plan/slices.cpp
    node/context.cpp node/lodgings.cpp node/node_publisher.cpp node/released_claims.cpp node/site.cpp
    node/slice_publisher.cpp node/staging.cpp node/surroundings.cpp node/sweep.cpp
  USES tranche_client tranche_cluster tranche_container tranche_policy)

find_package(PkgConfig)
find_program(PROTOC protoc)
if(PkgConfig_FOUND)
  pkg_check_modules(GRPC IMPORTED_TARGET grpc++ protobuf-lite)
endif()
if(NOT GRPC_FOUND OR NOT PROTOC)
  message(STATUS "tranche-kube is not built, since gRPC or protoc is missing")
  return()
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)
set(messages ${generated}/kube/services/node.pb)
file(MAKE_DIRECTORY ${generated})
# Now, so that a linter finds the header in a build directory that has only been configured.
execute_process(COMMAND ${PROTOC} -I ${PROJECT_SOURCE_DIR}/src --cpp_out ${CMAKE_CURRENT_BINARY_DIR}
  kube/services/node.proto COMMAND_ERROR_IS_FATAL ANY)
foreach(suffix h cc)
  configure_file(${CMAKE_CURRENT_BINARY_DIR}/kube/services/node.pb.${suffix} ${messages}.${suffix} COPYONLY)
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS services/node.proto)

# Apart from the program, so that it can be fuzzed.
add_library(tranche_nri STATIC services/nri_link.cpp ${messages}.cc)
target_include_directories(tranche_nri SYSTEM PUBLIC ${generated})
target_link_libraries(tranche_nri PUBLIC tranche_base PkgConfig::GRPC)
target_link_options(tranche_nri INTERFACE -Wl,--as-needed)
tranche_sanitize(tranche_nri)

add_executable(tranche-kube launchers.cpp main.cpp plugin.cpp services/device_service.cpp services/dra_service.cpp
  services/inquiries.cpp services/nri_service.cpp services/rpc.cpp services/status_service.cpp)
target_link_libraries(tranche-kube PRIVATE tranche_kube tranche_device tranche_nri)
target_link_options(tranche-kube PRIVATE -Wl,--exclude-libs,ALL)
tranche_sanitize(tranche-kube)
