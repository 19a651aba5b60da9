add_library(count_calls MODULE count_calls.c)
target_link_libraries(count_calls PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(tests count_calls)
