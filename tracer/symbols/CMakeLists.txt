# Only libdw's headers are used: the store links it, and a job loads it if it has to.
pkg_check_modules(SYMBOLS_HEADERS REQUIRED libdw)
lockstep_library(symbols DEPENDS lockstep_spool)
target_include_directories(lockstep_symbols SYSTEM PRIVATE ${SYMBOLS_HEADERS_INCLUDE_DIRS})
