find_package(rapidcheck REQUIRED)
tranche_unit_test(base SOURCES process_test.cpp units_test.cpp USES tranche_base rapidcheck)
tranche_unit_test(model SOURCES model_test.cpp USES tranche_model)
tranche_unit_test(policy
  SOURCES admission_test.cpp apply_test.cpp boost_test.cpp loans_test.cpp memory_test.cpp plan_test.cpp queue_test.cpp seats_test.cpp
          mig_test.cpp turns_test.cpp
  USES tranche_policy rapidcheck)
tranche_unit_test(http SOURCES http_test.cpp USES tranche_http)
tranche_unit_test(store SOURCES store_test.cpp USES tranche_store)
tranche_unit_test(host SOURCES auditor_test.cpp census_test.cpp partition_directory_test.cpp watchdog_test.cpp
  USES tranche_host)
tranche_unit_test(control SOURCES gateway_leases_test.cpp live_partition_test.cpp mig_devices_test.cpp sleep_test.cpp
  USES tranche_control)
tranche_unit_test(telemetry SOURCES history_test.cpp live_sizing_test.cpp USES tranche_telemetry)
