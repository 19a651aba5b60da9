pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf)
lockstep_library(launch DEPENDS lockstep_model PRIVATE fmt::fmt PkgConfig::LIBELF)
