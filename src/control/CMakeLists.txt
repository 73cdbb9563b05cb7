tranche_library(control
  SOURCES api_key.cpp checks.cpp control.cpp declarations.cpp divider.cpp division.cpp driver_limits.cpp
          engine.cpp events.cpp lender.cpp live_partition.cpp machine.cpp mig_records.cpp mps_pools.cpp
          mps_service.cpp reconciler.cpp reconciler_engines.cpp reconciler_faults.cpp reconciler_queue.cpp
          reconciler_suspension.cpp roster.cpp roster_cards.cpp sentry.cpp suspension.cpp tenure.cpp vigil.cpp waiting.cpp
  USES tranche_container tranche_device tranche_host tranche_launch tranche_policy tranche_store)
