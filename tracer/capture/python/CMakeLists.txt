lockstep_python_sources(python_package "${CMAKE_CURRENT_SOURCE_DIR}")

find_package(Python3 3.9 COMPONENTS Interpreter Development.Module)
if(NOT Python3_Development.Module_FOUND)
  message(WARNING "No Python headers found, so this build records Python programs without shapes or lines, and "
                  "torch.distributed not at all. Install python3-dev.")
  return()
endif()

# The stable ABI lets one file serve every CPython from 3.9.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS extension/*.cpp)
add_library(python_capture MODULE ${sources} ../front/loaded_module.cpp ../front/python_frames.cpp
            ../front/python_layout.cpp ../front/python_lines.cpp)
target_compile_definitions(python_capture PRIVATE Py_LIMITED_API=0x03090000)
target_include_directories(python_capture SYSTEM PRIVATE ${Python3_INCLUDE_DIRS})
target_link_libraries(python_capture PRIVATE lockstep_rules ${CMAKE_DL_LIBS})
# A conda Python may bring an older C++ library than the compiler's.
target_link_options(python_capture PRIVATE -static-libstdc++ "LINKER:--gc-sections,--exclude-libs,ALL")
set_target_properties(python_capture PROPERTIES OUTPUT_NAME _capture PREFIX "" SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/python/lockstep")
add_dependencies(python_capture python_package)
