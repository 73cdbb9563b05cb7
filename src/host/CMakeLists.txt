tranche_library(host
  SOURCES arbiter.cpp census.cpp doorbell.cpp keepers.cpp members.cpp partition_directory.cpp shared_page.cpp
          stopper.cpp watchdog.cpp
  USES tranche_policy tranche_wire)
