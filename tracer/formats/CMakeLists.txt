find_package(ZLIB REQUIRED)

lockstep_library(formats DEPENDS lockstep_analysis PRIVATE lockstep_store fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ZLIB::ZLIB)

# Only otf2/library needs OTF2. Without it, `export --to otf2` says what to install.
if(LOCKSTEP_OTF2 STREQUAL "AUTO")
  pkg_check_modules(OTF2 IMPORTED_TARGET otf2>=3.0)
elseif(LOCKSTEP_OTF2)
  pkg_check_modules(OTF2 REQUIRED IMPORTED_TARGET otf2>=3.0)
endif()
if(TARGET PkgConfig::OTF2)
  target_link_libraries(lockstep_formats PRIVATE PkgConfig::OTF2)
else()
  set_source_files_properties(otf2/library/archive.cpp otf2/library/events.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
set_source_files_properties(export_otf2.cpp PROPERTIES
                            COMPILE_DEFINITIONS LOCKSTEP_HAS_OTF2=$<TARGET_EXISTS:PkgConfig::OTF2>)
