#pragma once

#include <cstddef>
#include <span>

#include "capture/front/recorder.hpp"

namespace lockstep::capture {

// Puts back what read_region has packed, by the datatypes alone. It writes nothing, and returns false, unless the data
// fills the region exactly and that lies on the host.
[[nodiscard]] bool write_region(const Region& region, std::span<const std::byte> data);

}  // namespace lockstep::capture
