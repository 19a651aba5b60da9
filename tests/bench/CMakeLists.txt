# Each folder builds the programs that its bench_*.py script times.
file(GLOB parts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
list(TRANSFORM parts REPLACE "/.*" "")
foreach(part IN LISTS parts)
  add_subdirectory(${part})
endforeach()
