function(lockstep_replay_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPENDS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC lockstep_rules ${ARG_DEPENDS} PRIVATE fmt::fmt)
endfunction()

# The plan and the arithmetic, which the planner and the executors share.
lockstep_replay_library(lockstep_replay_plan SOURCES plan/*.cpp values/*.cpp DEPENDS lockstep_spool)

lockstep_replay_library(lockstep_replay SOURCES planner/*.cpp run/*.cpp emit/*.cpp
                        DEPENDS lockstep_replay_plan lockstep_analysis lockstep_store lockstep_launch)
target_link_libraries(lockstep_replay PRIVATE nlohmann_json::nlohmann_json)

# Only executor/mpi sees mpi.h, so only that is compiled once for each MPI.
lockstep_replay_library(lockstep_replay_executor SOURCES executor/*.cpp
                        DEPENDS lockstep_replay_plan Lockstep::collectives Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(lockstep_replay_executor PRIVATE "${PROJECT_SOURCE_DIR}/tracer/interface/include")
file(GLOB sources CONFIGURE_DEPENDS executor/mpi/*.cpp)
lockstep_mpi_programs(replay_executors replay lockstep_replay_executor ${sources})
