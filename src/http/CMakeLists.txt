find_package(Boost 1.81 REQUIRED CONFIG)
tranche_library(http SOURCES client.cpp message.cpp server.cpp USES tranche_base Boost::headers)
