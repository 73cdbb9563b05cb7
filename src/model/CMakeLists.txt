find_package(nlohmann_json REQUIRED)
find_library(YAML_CPP_LIBRARY NAMES libyaml-cpp.a yaml-cpp REQUIRED)
find_library(CRYPTO_LIBRARY NAMES libcrypto.a crypto REQUIRED)
tranche_library(model
  SOURCES audit.cpp config.cpp decode.cpp document.cpp encode.cpp engine.cpp gpu.cpp history.cpp json.cpp
    manifest.cpp manifests.cpp mig.cpp mig_codec.cpp mig_parted.cpp names.cpp offers.cpp partition.cpp pod.cpp pool.cpp
    rightsizing.cpp routes.cpp serving.cpp sha256.cpp token.cpp traffic.cpp usage.cpp yaml.cpp
  USES tranche_base nlohmann_json::nlohmann_json ${YAML_CPP_LIBRARY} ${CRYPTO_LIBRARY})
