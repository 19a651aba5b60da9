#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep::spool {

// A zstd frame, or nothing where the library is missing. It is loaded only now, so that a job that records no data
// does not have our copy forced on it.
[[nodiscard]] std::optional<std::string> compress(std::string_view bytes);

}  // namespace lockstep::spool
