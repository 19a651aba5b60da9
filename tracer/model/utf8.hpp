#pragma once

#include <string>
#include <string_view>

namespace lockstep {

[[nodiscard]] bool is_utf8(std::string_view text);
// Users' text for SQL and CSV, which must be UTF-8: any other byte becomes \xNN.
[[nodiscard]] std::string as_utf8(std::string_view text);

}  // namespace lockstep
