tranche_library(policy SOURCES admission.cpp card.cpp fences.cpp selection.cpp USES tranche_model)
