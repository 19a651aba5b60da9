#pragma once

#include <cstdint>

#include "model/back_ends.hpp"

namespace lockstep {

// How a send and its receive disagree.
enum class Misfit : uint8_t { none, other_type, bytes_against_typed, too_long, too_short, other_shape };

[[nodiscard]] Misfit compare_ends(const Buffer& sent, const Buffer& room, const BackEnd& back_end);

}  // namespace lockstep
