#pragma once

#include <functional>
#include <string>

namespace lockstep::capture {

// Of all the processes that name the same file, the first runs `report`. The others are held until it has done so, so
// that none takes the job down under it. This needs no lock, which a file system may lack.
void report_once(const std::string& path, const std::function<void()>& report);

}  // namespace lockstep::capture
