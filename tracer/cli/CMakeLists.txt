find_package(CLI11 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(lockstep ${sources})
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS LOCKSTEP_VERSION="${PROJECT_VERSION}")
target_link_libraries(lockstep PRIVATE lockstep_model CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
foreach(part launch store analysis formats replay)
  target_link_libraries(lockstep PRIVATE $<TARGET_NAME_IF_EXISTS:lockstep_${part}>)
endforeach()
