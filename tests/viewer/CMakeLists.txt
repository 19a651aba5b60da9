if(NOT TARGET lockstep-viewer)
  return()
endif()

add_library(generated_run STATIC generated_run.cpp)
target_include_directories(generated_run PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(generated_run PUBLIC lockstep_model)

add_executable(generate_viewer_trace generate_trace.cpp)
target_link_libraries(generate_viewer_trace PRIVATE generated_run lockstep_store)
add_dependencies(tests generate_viewer_trace)
add_dependencies(benchmarks generate_viewer_trace)

lockstep_unit_test(viewer DEPENDS lockstep_viewer_ui generated_run)

# The same viewer against the Dear ImGui and GLFW under another prefix, for test_newer_imgui.py.
if(LOCKSTEP_OTHER_IMGUI AND EXISTS "${LOCKSTEP_OTHER_IMGUI}/include/imgui.h")
  get_target_property(sources lockstep_viewer_ui SOURCES)
  add_library(ui_with_other_imgui OBJECT ${sources})
  target_compile_definitions(ui_with_other_imgui PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
  target_compile_options(ui_with_other_imgui PUBLIC -O0 "-idirafter${LOCKSTEP_OTHER_IMGUI}/include")
  set(folder "${LOCKSTEP_OTHER_IMGUI}/lib")
  target_link_libraries(ui_with_other_imgui PUBLIC lockstep_viewer_state lockstep_launch png GL zstd
                        "${folder}/libimgui.so" "${folder}/libglfw.so" "${folder}/libstdc++.so")
  set_target_properties(ui_with_other_imgui PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  foreach(program viewer headless-viewer)
    get_target_property(sources lockstep-${program} SOURCES)
    add_executable(${program}-with-other-imgui ${sources})
    set_target_properties(${program}-with-other-imgui PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
                                                                 EXPORT_COMPILE_COMMANDS OFF)
    target_link_libraries(${program}-with-other-imgui PRIVATE ui_with_other_imgui)
  endforeach()
endif()
