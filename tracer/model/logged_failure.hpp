#pragma once

#include <string_view>

// Failure::what of an imported process, whose log says that the job failed.
namespace lockstep {

inline constexpr std::string_view logged_timeout = "a timeout";
inline constexpr std::string_view logged_mismatch = "a mismatch";

}  // namespace lockstep
