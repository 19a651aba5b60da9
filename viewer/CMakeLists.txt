if(NOT LOCKSTEP_VIEWER)
  return()
endif()

include(ViewerLibraries)
if(viewer_lacks)
  list(JOIN viewer_lacks ", " viewer_lacks)
  if(LOCKSTEP_VIEWER STREQUAL "AUTO")
    message(STATUS "Lockstep: no viewer, for lack of ${viewer_lacks}")
    return()
  endif()
  message(FATAL_ERROR "The viewer needs ${viewer_lacks}. Install these, or configure with -DLOCKSTEP_VIEWER=OFF.")
endif()

file(GLOB state_sources CONFIGURE_DEPENDS state/*.cpp)
add_library(lockstep_viewer_state STATIC ${state_sources})
target_include_directories(lockstep_viewer_state PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(lockstep_viewer_state PUBLIC lockstep_analysis lockstep_formats lockstep_replay lockstep_store
                                                   lockstep_rules Threads::Threads fmt::fmt)

file(GLOB sources CONFIGURE_DEPENDS *.cpp ui/*.cpp panels/*.cpp)
add_executable(lockstep-viewer ${sources})
target_link_libraries(lockstep-viewer PRIVATE lockstep_viewer_state lockstep_launch lockstep_imgui PNG::PNG)
add_dependencies(lockstep-viewer replay_executors)
