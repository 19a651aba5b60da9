# Built like the real driver, but of nothing from CUDA, so that the device query is tested in every build.
add_library(pointer_query_stand_in MODULE programs/pointer_query_stand_in.c)
target_link_options(pointer_query_stand_in PRIVATE "LINKER:-soname,libcuda.so.1")
add_dependencies(tests lockstep_preload pointer_query_stand_in)
