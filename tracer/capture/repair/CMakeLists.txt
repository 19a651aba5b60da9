# What needs no mpi.h is compiled once. The corrected collectives are not linked but loaded when a repair needs them.
add_library(lockstep_repair STATIC corrected.cpp needs.cpp staging.cpp)
target_include_directories(lockstep_repair PUBLIC "${PROJECT_SOURCE_DIR}/tracer"
                           PRIVATE "${PROJECT_SOURCE_DIR}/collectives/include")
target_include_directories(lockstep_repair SYSTEM PRIVATE "${LOCKSTEP_DLPACK_DIR}")
target_link_libraries(lockstep_repair PUBLIC lockstep_model ${CMAKE_DL_LIBS})

foreach(abi IN LISTS LOCKSTEP_MPIS)
  target_sources(lockstep_mpi_${abi} PRIVATE reissue.cpp repair.cpp)
  target_link_libraries(lockstep_mpi_${abi} PRIVATE lockstep_repair)
endforeach()
