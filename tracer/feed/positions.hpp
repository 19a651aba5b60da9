#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace lockstep::feed {

// How many steps each strand of a rerun has made. It lies in a mapped file, so it holds however the process ends.
// Strands with higher numbers ask about every step.
using Positions = std::array<int64_t, 512>;

// Either side may come first. The mapping is never removed. Throws Error.
[[nodiscard]] Positions& map_positions(const std::string& folder, int64_t process_id);

}  // namespace lockstep::feed
