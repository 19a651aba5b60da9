add_library(skip_disconnect MODULE skip_disconnect.c)
add_dependencies(tests skip_disconnect)
