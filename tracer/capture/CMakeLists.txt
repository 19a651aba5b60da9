# liblockstep.so, which a job preloads, and one back end per MPI ABI, which it loads when the job first calls MPI.
include(front/hook_names.cmake)

# These share a process with the user's libraries, which may need another C++ library than ours.
function(lockstep_guest_library target)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/tracer")
  target_link_libraries(${target} PRIVATE lockstep_spool Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${target} PRIVATE -fno-stack-protector)
  target_link_options(${target} PRIVATE -static-libstdc++ "LINKER:--gc-sections,--exclude-libs,ALL,-z,nodelete"
                      "LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
endfunction()

file(GLOB front_sources CONFIGURE_DEPENDS front/*.cpp rerun/*.cpp stacks/*.cpp)
add_library(lockstep_preload SHARED ${front_sources})
lockstep_guest_library(lockstep_preload)
target_include_directories(lockstep_preload PRIVATE ../interface/include "${CMAKE_CURRENT_BINARY_DIR}")
# The symbol table is written to (front/absent_functions.cpp), so it must not share its pages with code.
target_link_options(lockstep_preload PRIVATE "LINKER:--no-undefined,-z,separate-code")
set_target_properties(lockstep_preload PROPERTIES OUTPUT_NAME lockstep)
add_dependencies(lockstep_preload lockstep_copier)

# `lockstep debug` preloads this one too.
add_library(lockstep_alone SHARED rerun/alone/local_functions.cpp)
lockstep_guest_library(lockstep_alone)
add_dependencies(lockstep_preload lockstep_alone)

file(GLOB rerun_sources CONFIGURE_DEPENDS rerun/mpi/*.cpp)
file(GLOB back_end_sources CONFIGURE_DEPENDS mpi/*.cpp)
# Loading two arguments at once, just after they were stored one by one, stalls the processor for about 10 ns.
set_source_files_properties(mpi/collective_hooks.cpp mpi/point_to_point_hooks.cpp mpi/completion_hooks.cpp
                            mpi/requests.cpp mpi/footprints.cpp mpi/messages.cpp front/recorded_waits.cpp front/recorded_messages.cpp
                            PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
foreach(abi IN LISTS LOCKSTEP_MPIS)
  add_library(lockstep_mpi_${abi} MODULE ${back_end_sources})
  add_library(lockstep_rerun_${abi} MODULE ${rerun_sources})
  foreach(module lockstep_mpi_${abi} lockstep_rerun_${abi})
    lockstep_guest_library(${module})
    # Linking MPI would bring a second copy into a job that runs on another version.
    target_link_libraries(${module} PRIVATE Mpi::${abi}::headers lockstep_rules)
    set_target_properties(${module} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/lockstep")
    add_dependencies(lockstep_preload ${module})
  endforeach()
endforeach()

add_subdirectory(payload)
add_subdirectory(repair)
add_subdirectory(nccl)
add_subdirectory(python)
target_link_libraries(lockstep_preload PRIVATE lockstep_feed lockstep_nccl lockstep_payload lockstep_symbols)
