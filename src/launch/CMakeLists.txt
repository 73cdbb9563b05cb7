tranche_library(launch SOURCES cgroup.cpp mig_devices.cpp
  engine_log.cpp engine_run.cpp engine_shim.cpp env_file.cpp port.cpp
  installation.cpp launch_spec.cpp nursery.cpp preflight.cpp shim.cpp USES tranche_model tranche_wire)
