# find_package(Lockstep) defines
#   Lockstep::collectives   the corrected collectives; link your own MPI as well
#   Lockstep::annotate      <lockstep/annotate.h>, which needs no library
#   Lockstep::lockstep      the program, for add_test and add_custom_command
get_filename_component(Lockstep_PREFIX "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(Lockstep_PREFIX "${Lockstep_PREFIX}/../../.." ABSOLUTE)
if(TARGET Lockstep::lockstep)
  return()
endif()

add_executable(Lockstep::lockstep IMPORTED)
set_target_properties(Lockstep::lockstep PROPERTIES IMPORTED_LOCATION "${Lockstep_PREFIX}/bin/lockstep")

add_library(Lockstep::annotate INTERFACE IMPORTED)
set_target_properties(Lockstep::annotate PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${Lockstep_PREFIX}/include")

add_library(Lockstep::collectives SHARED IMPORTED)
set_target_properties(Lockstep::collectives PROPERTIES
  IMPORTED_LOCATION "${Lockstep_PREFIX}/lib/liblockstep_collectives.so"
  INTERFACE_INCLUDE_DIRECTORIES "${Lockstep_PREFIX}/include")
if(CMAKE_CXX_COMPILER_LOADED)
  set_target_properties(Lockstep::collectives PROPERTIES INTERFACE_COMPILE_FEATURES cxx_std_20)
endif()
find_path(Lockstep_DLPACK_INCLUDE_DIR dlpack/dlpack.h PATHS "${Lockstep_PREFIX}/lib/lockstep/include"
          DOC "Where dlpack/dlpack.h lies, which Lockstep's headers include")
if(Lockstep_DLPACK_INCLUDE_DIR)
  set_property(TARGET Lockstep::collectives APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${Lockstep_DLPACK_INCLUDE_DIR}")
endif()
