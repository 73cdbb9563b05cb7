tranche_library(base
  SOURCES account.cpp clock.cpp environment.cpp file.cpp log_files.cpp process.cpp process_file.cpp socket.cpp spawn.cpp
          state_directory.cpp text.cpp text_file.cpp units.cpp url.cpp worker.cpp
  USES fmt_headers Threads::Threads)
set_source_files_properties(text.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY SKIP_PRECOMPILE_HEADERS ON)
