tranche_library(launch SOURCES installation.cpp launch_spec.cpp preflight.cpp shim.cpp USES tranche_model tranche_wire)
