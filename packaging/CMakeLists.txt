# An installation mirrors the build folder, because Lockstep finds its files from where its program lies. Only the
# Python package moves, to lib/lockstep/python. A wheel unpacks the same tree into the environment's prefix.
if(SKBUILD)
  set(root "${SKBUILD_DATA_DIR}")
  install(FILES lockstep.pth DESTINATION .)
else()
  set(root .)
endif()

# Installs each program and shared library that is built into bin/ or lib/ from the folder or below it.
function(lockstep_install_binaries folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "EXECUTABLE")
      get_target_property(place ${target} RUNTIME_OUTPUT_DIRECTORY)
    elseif(type MATCHES "^(SHARED|MODULE)_LIBRARY$")
      get_target_property(place ${target} LIBRARY_OUTPUT_DIRECTORY)
    else()
      continue()
    endif()
    file(RELATIVE_PATH place "${PROJECT_BINARY_DIR}" "${place}")
    if(place MATCHES "^(bin|lib)(/|$)")
      # An MPI from a module or a conda environment lies outside the loader's path.
      set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
      install(TARGETS ${target} DESTINATION "${root}/${place}")
    endif()
  endforeach()
  get_directory_property(below DIRECTORY "${folder}" SUBDIRECTORIES)
  list(FILTER below EXCLUDE REGEX "/samples$")
  foreach(part IN LISTS below)
    lockstep_install_binaries("${part}")
  endforeach()
endfunction()
lockstep_install_binaries("${PROJECT_SOURCE_DIR}")
if(LOCKSTEP_HAS_CUDA)
  install(FILES "${PROJECT_BINARY_DIR}/lib/lockstep/scan.fatbin" DESTINATION "${root}/lib/lockstep")
endif()

install(DIRECTORY "${PROJECT_BINARY_DIR}/python" DESTINATION "${root}/lib/lockstep" PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ../collectives/include/ ../tracer/interface/include/ DESTINATION "${root}/include")
install(DIRECTORY ../docs ../samples DESTINATION "${root}/share/doc/lockstep" USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE)
install(FILES ../README.md ../LICENSE DESTINATION "${root}/share/doc/lockstep")

include(CMakePackageConfigHelpers)
write_basic_package_version_file(LockstepConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES LockstepConfig.cmake "${CMAKE_CURRENT_BINARY_DIR}/LockstepConfigVersion.cmake"
        DESTINATION "${root}/lib/cmake/Lockstep")
configure_file(lockstep.pc.in lockstep.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/lockstep.pc" DESTINATION "${root}/lib/pkgconfig")

add_custom_command(
  OUTPUT lockstep.1
  COMMAND ${CMAKE_COMMAND} -DLOCKSTEP=$<TARGET_FILE:lockstep> -DVERSION=${PROJECT_VERSION}
          -P "${CMAKE_CURRENT_SOURCE_DIR}/ManualPage.cmake"
  DEPENDS lockstep lockstep.1.in ManualPage.cmake
  VERBATIM)
add_custom_target(manual_page ALL DEPENDS lockstep.1)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/lockstep.1" DESTINATION "${root}/share/man/man1")

install(FILES completion.bash DESTINATION "${root}/share/bash-completion/completions" RENAME lockstep)
if(TARGET lockstep-viewer)
  install(FILES lockstep.desktop DESTINATION "${root}/share/applications")
  install(FILES lockstep.svg DESTINATION "${root}/share/icons/hicolor/scalable/apps")
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME lockstep)
set(CPACK_PACKAGE_CONTACT "The Lockstep project")
set(CPACK_PACKAGE_DESCRIPTION "Lockstep records the MPI, NCCL and torch.distributed collectives of a job,
and says which rank went wrong first, at which call and line.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "fonts-dejavu-core, libdlpack-dev, mpi-default-bin, openssh-client")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gdb, python3, sqlite3")
include(CPack)
