# Links no CUDA: the kernel is a file of its own, which the job's driver loads.
lockstep_library(payload DEPENDS lockstep_spool)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set_source_files_properties(tiles_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()

if(LOCKSTEP_HAS_CUDA)
  set(kernel "${PROJECT_BINARY_DIR}/lib/lockstep/scan.fatbin")
  lockstep_cuda_code_flags(code_flags)
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib/lockstep")
  add_custom_command(OUTPUT "${kernel}" VERBATIM COMMAND_EXPAND_LISTS
                     DEPENDS scan_kernel.cu scan_task.hpp arithmetic.hpp ../../model/hash.hpp
                     COMMAND "${CMAKE_CUDA_COMPILER}" --fatbin -std=c++17 --expt-relaxed-constexpr ${code_flags}
                             "$<$<BOOL:${CMAKE_CUDA_HOST_COMPILER}>:-ccbin=${CMAKE_CUDA_HOST_COMPILER}>"
                             "$<$<BOOL:${LOCKSTEP_WERROR}>:--Werror=all-warnings>" "-I${PROJECT_SOURCE_DIR}/tracer"
                             "${CMAKE_CURRENT_SOURCE_DIR}/scan_kernel.cu" -o "${kernel}")
  add_custom_target(lockstep_scan_kernel DEPENDS "${kernel}")
  add_dependencies(lockstep_preload lockstep_scan_kernel)
endif()
