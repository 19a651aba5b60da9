# lockstep_library(NAME [DEPENDS ...] [PRIVATE ...]): the static library lockstep_NAME, from every .cpp file in the
# current folder and below it.
function(lockstep_library name)
  cmake_parse_arguments(ARG "" "" "DEPENDS;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(lockstep_${name} STATIC ${sources})
  target_include_directories(lockstep_${name} PUBLIC "${PROJECT_SOURCE_DIR}/tracer")
  target_link_libraries(lockstep_${name} PUBLIC ${ARG_DEPENDS} PRIVATE ${ARG_PRIVATE})
endfunction()

# lockstep_mpi_programs(TARGET NAME LIBRARY SOURCE...): the program lib/lockstep/NAME-ABI for each MPI. TARGET builds all.
function(lockstep_mpi_programs target name library)
  add_custom_target(${target})
  foreach(abi IN LISTS LOCKSTEP_MPIS)
    add_executable(lockstep_${name}_${abi} ${ARGN})
    target_link_libraries(lockstep_${name}_${abi} PRIVATE ${library} Mpi::${abi}::library)
    set_target_properties(lockstep_${name}_${abi} PROPERTIES
      OUTPUT_NAME ${name}-${abi} RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/lockstep"
      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/.." INSTALL_RPATH_USE_LINK_PATH ON)
    add_dependencies(${target} lockstep_${name}_${abi})
  endforeach()
endfunction()

# lockstep_python_sources(TARGET FOLDER): copies the Python files below FOLDER to the same places below build/python.
function(lockstep_python_sources target folder)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE "${folder}" "${folder}/*.py" "${folder}/*.pyi" "${folder}/*.typed")
  foreach(name IN LISTS names)
    set(copy "${PROJECT_BINARY_DIR}/python/${name}")
    add_custom_command(OUTPUT "${copy}" DEPENDS "${folder}/${name}" VERBATIM
                       COMMAND ${CMAKE_COMMAND} -E copy "${folder}/${name}" "${copy}")
    list(APPEND copies "${copy}")
  endforeach()
  add_custom_target(${target} ALL DEPENDS ${copies})
endfunction()
