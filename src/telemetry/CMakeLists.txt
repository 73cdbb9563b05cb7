tranche_library(telemetry SOURCES activity.cpp USES tranche_device)
