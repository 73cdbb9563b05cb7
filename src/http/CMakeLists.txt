find_package(Boost 1.81 REQUIRED CONFIG)
find_library(SSL_LIBRARY NAMES libssl.a ssl REQUIRED)
find_library(CRYPTO_LIBRARY NAMES libcrypto.a crypto REQUIRED)
tranche_library(http
  SOURCES channel.cpp client.cpp connection.cpp loop.cpp message.cpp origin.cpp parser.cpp port.cpp server.cpp socket.cpp tcp.cpp
    tls.cpp trip.cpp
  USES tranche_model Boost::headers ${SSL_LIBRARY} ${CRYPTO_LIBRARY} ${CMAKE_DL_LIBS})
# In a merged unit g++ takes it for a header, and warns of its members of private types.
set_source_files_properties(origin.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
