tranche_library(control
  SOURCES checks.cpp control.cpp machine.cpp mps_service.cpp reconciler.cpp roster.cpp tenure.cpp
  USES tranche_device tranche_host tranche_launch tranche_policy tranche_store)
