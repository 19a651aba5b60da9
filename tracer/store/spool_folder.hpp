#pragma once

#include <memory>
#include <string>
#include <vector>

#include "store/helpers.hpp"

// Opening and removing the files of a spool.
namespace lockstep::store {

struct OpenedSpool {
    SpoolHeader header;
    std::unique_ptr<spool::Reader> reader;  // null unless the header is read
};
[[nodiscard]] OpenedSpool open_spool_file(const std::string& path, bool job_ended);

void remove_files(const std::vector<std::string>& paths);
// A launch may be starting at this moment, so the folder goes only if it has no calls. Returns whether so.
bool remove_spool(const std::string& folder);

}  // namespace lockstep::store
