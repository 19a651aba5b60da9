find_package(ZLIB REQUIRED)

lockstep_library(formats DEPENDS lockstep_model PRIVATE fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_link_libraries(lockstep_formats PUBLIC $<TARGET_NAME_IF_EXISTS:lockstep_analysis>)
