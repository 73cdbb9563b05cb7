tranche_library(cluster SOURCES api_server.cpp mirror.cpp objects.cpp USES tranche_http)
