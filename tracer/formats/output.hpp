#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace lockstep {

// Takes a long text piece by piece. It throws Error if it cannot.
using TextSink = std::function<void(std::string_view)>;

// A JSON string with its quotes. Bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] std::string json_string(std::string_view text);

}  // namespace lockstep
