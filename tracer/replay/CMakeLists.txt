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

# Under torch, each rank is a Python that loads this module. It needs neither MPI nor the headers of Python or torch.
add_library(lockstep_replay_torch MODULE executor/torch/rank.cpp)
target_link_libraries(lockstep_replay_torch PRIVATE lockstep_replay_executor nlohmann_json::nlohmann_json)
# A conda Python may bring an older C++ library than the compiler's.
target_link_options(lockstep_replay_torch PRIVATE -static-libstdc++ "LINKER:--gc-sections,--exclude-libs,ALL")
set_target_properties(lockstep_replay_torch PROPERTIES
  OUTPUT_NAME replay_torch PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/lockstep"
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/..")
lockstep_python_sources(lockstep_replay_python "${CMAKE_CURRENT_SOURCE_DIR}/executor/torch/python")
add_dependencies(replay_executors lockstep_replay_torch lockstep_replay_python)
