find_package(CLI11 REQUIRED)
add_executable(tranche
  advise.cpp advise_file.cpp apply.cpp audit.cpp bench.cpp bench_options.cpp command_line.cpp complete.cpp connect.cpp
  container.cpp delete.cpp doctor.cpp exec.cpp get.cpp input.cpp keeper.cpp logs.cpp main.cpp manual.cpp mig.cpp
  output.cpp own_nvml.cpp profile.cpp profile_flags.cpp resize.cpp rightsize.cpp roles.cpp run.cpp serve.cpp
  shutdown.cpp suspend.cpp token.cpp top.cpp top_cards.cpp top_feed.cpp top_line.cpp top_table.cpp top_terminal.cpp
  usage.cpp witness.cpp)
target_link_libraries(tranche PRIVATE tranche_api tranche_bench tranche_client tranche_gateway tranche_profile
  tranche_rightsize CLI11::CLI11)
# The program is copied to machines that have nothing but glibc.
target_link_options(tranche PRIVATE -static-libstdc++ -static-libgcc)
tranche_sanitize(tranche)
