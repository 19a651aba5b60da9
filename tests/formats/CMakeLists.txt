# To fuzz, configure with Clang and CMAKE_CXX_FLAGS=-fsanitize=address,undefined,fuzzer-no-link.
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz_import fuzz_import.cpp)
  target_link_options(fuzz_import PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzz_import OBJECT fuzz_import.cpp)
  add_dependencies(tests fuzz_import)
endif()
target_link_libraries(fuzz_import PRIVATE lockstep_formats)
