find_package(CLI11 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(lockstep ${sources})
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS LOCKSTEP_VERSION="${PROJECT_VERSION}")
target_link_libraries(lockstep PRIVATE lockstep_analysis lockstep_debug lockstep_formats lockstep_launch lockstep_replay
                                       lockstep_store lockstep_workers CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
add_dependencies(lockstep fold_workers replay_executors)
