add_library(tranche_wire INTERFACE)
