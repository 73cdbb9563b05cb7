tranche_library(host
  SOURCES arbiter.cpp auditor.cpp census.cpp compute_link.cpp contest.cpp doorbell.cpp host_memory.cpp keepers.cpp leases.cpp
          members.cpp memory_link.cpp partition_directory.cpp shared_page.cpp stopper.cpp swap_link.cpp use_meter.cpp watchdog.cpp
  USES tranche_policy tranche_wire)
