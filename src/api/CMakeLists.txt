tranche_library(api SOURCES api.cpp routes.cpp system_log.cpp USES tranche_control tranche_http tranche_telemetry)
target_compile_definitions(tranche_api PUBLIC TRANCHE_VERSION="${PROJECT_VERSION}")
