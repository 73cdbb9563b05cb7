add_library(tranche_abi INTERFACE)
target_link_libraries(tranche_abi INTERFACE ${CMAKE_DL_LIBS})
