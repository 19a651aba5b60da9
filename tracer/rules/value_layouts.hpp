#pragma once

#include "model/array_layout.hpp"
#include "rules/meeting.hpp"

namespace lockstep {

// What a call takes in, or what it gives. A send has an input, and a receive a result.
enum class DataRole : uint8_t { input, result };
[[nodiscard]] constexpr const char* name_of(DataRole role) { return role == DataRole::input ? "input" : "result"; }

// The layout of what --payload reads of a call. In place, that may be the rank's own block of the other buffer.
[[nodiscard]] ArrayLayout array_layout(const Fingerprint& call, const Seat& seat, DataRole role);

}  // namespace lockstep
