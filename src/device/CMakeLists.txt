tranche_library(device SOURCES mps_control.cpp nvml.cpp probe.cpp USES tranche_abi tranche_model)
