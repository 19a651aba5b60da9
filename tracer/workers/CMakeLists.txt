file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lockstep_workers STATIC ${sources})
target_link_libraries(lockstep_workers PUBLIC lockstep_store lockstep_launch PRIVATE fmt::fmt)

# Only mpi/ sees mpi.h, so only that is compiled once for each MPI.
add_custom_target(fold_workers)
foreach(abi IN LISTS LOCKSTEP_MPIS)
  add_executable(lockstep_fold_${abi} mpi/main.cpp)
  target_link_libraries(lockstep_fold_${abi} PRIVATE lockstep_workers Mpi::${abi}::library)
  set_target_properties(lockstep_fold_${abi} PROPERTIES
    OUTPUT_NAME fold-${abi} RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/lockstep"
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/.." INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(fold_workers lockstep_fold_${abi})
endforeach()
