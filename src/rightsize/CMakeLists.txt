find_package(Boost 1.81 REQUIRED CONFIG)
tranche_library(rightsize
  SOURCES apply.cpp cells.cpp collector.cpp dcgm.cpp files.cpp history.cpp input.cpp patches.cpp prometheus.cpp
    query_result.cpp report.cpp report_data.cpp report_html.cpp scrape.cpp smi_header.cpp smi_log.cpp workloads.cpp
  USES tranche_client tranche_cluster tranche_formats tranche_http tranche_policy Boost::headers)
# In a merged unit g++ takes it for a header, and warns of its members of private types.
set_source_files_properties(query_result.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
