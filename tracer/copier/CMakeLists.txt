# It starts with an empty environment, so it needs no library that a module would have to provide.
add_executable(lockstep_copier main.cpp)
target_link_libraries(lockstep_copier PRIVATE lockstep_spool)
target_link_options(lockstep_copier PRIVATE -static-libstdc++ LINKER:--gc-sections)
set_target_properties(lockstep_copier PROPERTIES OUTPUT_NAME lockstep-copier
                      RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/lockstep")
