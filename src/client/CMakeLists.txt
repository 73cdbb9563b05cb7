tranche_library(client SOURCES client.cpp USES tranche_http tranche_model)
