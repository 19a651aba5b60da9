# One library serves every MPI: it links none, and loads the module for the process's MPI, or for CUDA, when needed.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(lockstep_collectives SHARED ${sources})
add_library(Lockstep::collectives ALIAS lockstep_collectives)
set_target_properties(lockstep_collectives PROPERTIES EXPORT_NAME collectives)
target_compile_features(lockstep_collectives PUBLIC cxx_std_20)
target_include_directories(lockstep_collectives
  PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>"
  PRIVATE src "${PROJECT_SOURCE_DIR}/tracer/interface/include")
target_link_libraries(lockstep_collectives PRIVATE ${CMAKE_DL_LIBS})
target_link_options(lockstep_collectives PRIVATE -Wl,--no-undefined -Wl,-Bsymbolic-functions)
set_source_files_properties(src/shared_window.cpp mpi/mpi_transport.cpp PROPERTIES
                            INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/tracer")
set_source_files_properties(src/kernels/host_combine.cpp src/kernels/host_copy.cpp PROPERTIES COMPILE_OPTIONS -O3)

find_path(LOCKSTEP_DLPACK_DIR dlpack/dlpack.h REQUIRED DOC "The folder that holds dlpack/dlpack.h")
target_include_directories(lockstep_collectives SYSTEM PUBLIC "$<BUILD_INTERFACE:${LOCKSTEP_DLPACK_DIR}>")

function(lockstep_collectives_module name source)
  set(target lockstep_collectives_${name})
  add_library(${target} MODULE ${source})
  target_include_directories(${target} PRIVATE include src)
  target_include_directories(${target} SYSTEM PRIVATE "${LOCKSTEP_DLPACK_DIR}")
  add_dependencies(lockstep_collectives ${target})
  set_property(GLOBAL APPEND PROPERTY LOCKSTEP_COLLECTIVES_MODULES ${target})
endfunction()

# Not linked to the MPI, so that a module also serves other releases with the same ABI.
foreach(abi IN LISTS LOCKSTEP_MPIS)
  lockstep_collectives_module(${abi} mpi/mpi_transport.cpp)
  target_link_libraries(lockstep_collectives_${abi} PRIVATE Mpi::${abi}::headers)
endforeach()

if(LOCKSTEP_HAS_CUDA)
  lockstep_collectives_module(cuda cuda/cuda_gpu.cu)
  set_target_properties(lockstep_collectives_cuda PROPERTIES
                        CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)
  # Unfused products round as they do on the host.
  target_compile_options(lockstep_collectives_cuda PRIVATE --fmad=false
                         "$<$<BOOL:${LOCKSTEP_WERROR}>:--Werror=all-warnings>")
endif()

# Links, so that programs can be compiled against the build folder and never see a stale copy.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/include/lockstep")
foreach(name collectives collectives.h collectives.hpp)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/include/lockstep/${name}" "${PROJECT_BINARY_DIR}/include/lockstep/${name}"
       SYMBOLIC)
endforeach()

lockstep_python_sources(lockstep_collectives_python "${CMAKE_CURRENT_SOURCE_DIR}/python")
add_dependencies(lockstep_collectives_python lockstep_collectives)
