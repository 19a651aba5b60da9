#pragma once

#include <optional>
#include <string>

namespace lockstep::viewer {

struct Address {
    std::string host;         // as the user wrote it: "ada@[::1]"
    std::string destination;  // as ssh takes it: "ada@::1"
    std::string path;
};

// Reads HOST:PATH as scp does, except that the name of a file that is here means that file. Throws Error for a host
// that ssh would take for something else.
[[nodiscard]] std::optional<Address> far_address(const std::string& word);

}  // namespace lockstep::viewer
