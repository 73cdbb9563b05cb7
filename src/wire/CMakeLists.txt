add_library(tranche_wire INTERFACE)

add_library(tranche_wire_released OBJECT released.cpp)
