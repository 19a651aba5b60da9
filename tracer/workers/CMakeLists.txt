file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lockstep_workers STATIC ${sources})
target_link_libraries(lockstep_workers PUBLIC lockstep_store lockstep_launch PRIVATE fmt::fmt)

# Only mpi/ sees mpi.h, so only that is compiled once for each MPI.
lockstep_mpi_programs(fold_workers fold lockstep_workers mpi/main.cpp)
