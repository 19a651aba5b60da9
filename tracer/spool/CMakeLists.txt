# Only their headers are used: xxHash is inlined, and zstd is loaded when a job records data.
pkg_check_modules(SPOOL_HEADERS REQUIRED libxxhash libzstd)
lockstep_library(spool DEPENDS lockstep_model PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(lockstep_spool SYSTEM PRIVATE ${SPOOL_HEADERS_INCLUDE_DIRS})
