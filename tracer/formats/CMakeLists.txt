find_package(ZLIB REQUIRED)

lockstep_library(formats DEPENDS lockstep_analysis PRIVATE lockstep_store fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ZLIB::ZLIB)
