pkg_check_modules(STORE_LIBRARIES REQUIRED IMPORTED_TARGET libdw libzstd)
lockstep_library(store DEPENDS lockstep_analysis lockstep_spool PRIVATE lockstep_symbols Threads::Threads SQLite::SQLite3 PkgConfig::STORE_LIBRARIES)
