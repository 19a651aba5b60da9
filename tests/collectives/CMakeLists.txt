# It has the driver's name, because that is how the tracer tells device pointers from host pointers.
add_library(collectives_gpu_stand_in SHARED gpu_stand_in.cpp)
set_target_properties(collectives_gpu_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/gpu_stand_in")
target_include_directories(collectives_gpu_stand_in PRIVATE
                           "${PROJECT_SOURCE_DIR}/collectives/src" "${PROJECT_SOURCE_DIR}/collectives/include")
target_compile_options(collectives_gpu_stand_in PRIVATE -O0)
add_custom_target(collectives_test_programs)
add_dependencies(collectives_test_programs collectives_gpu_stand_in lockstep_collectives_python lockstep_preload
                 yield_when_idle)
add_dependencies(tests collectives_test_programs samples)

foreach(abi IN LISTS LOCKSTEP_MPIS)
  foreach(source cpp_api.cpp c_api.c halfway.c repairable.c)
    get_filename_component(name ${source} NAME_WE)
    set(target collectives_${name}_${abi})
    add_executable(${target} programs/${source})
    target_compile_options(${target} PRIVATE -O0 -g)
    target_link_libraries(${target} PRIVATE Mpi::${abi}::library)
    add_dependencies(collectives_test_programs ${target})
  endforeach()
  target_link_libraries(collectives_cpp_api_${abi} PRIVATE Lockstep::collectives GTest::gtest)
  target_link_libraries(collectives_c_api_${abi} PRIVATE Lockstep::collectives)
  target_link_libraries(collectives_halfway_${abi} PRIVATE Lockstep::collectives)
  target_link_libraries(collectives_repairable_${abi} PRIVATE ${CMAKE_DL_LIBS})
endforeach()
