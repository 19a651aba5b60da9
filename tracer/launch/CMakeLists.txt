pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf)
lockstep_library(launch DEPENDS lockstep_model PRIVATE fmt::fmt PkgConfig::LIBELF)
set_source_files_properties(own_mpi_job.cpp PROPERTIES COMPILE_DEFINITIONS
  "LOCKSTEP_OPENMPI_MPIRUN=\"${LOCKSTEP_openmpi_MPIRUN}\";LOCKSTEP_MPICH_MPIRUN=\"${LOCKSTEP_mpich_MPIRUN}\";\
LOCKSTEP_MPIABI_MPIRUN=\"${LOCKSTEP_mpiabi_MPIRUN}\"")
