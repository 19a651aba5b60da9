#pragma once

#include <string_view>

#include "model/fingerprint.hpp"

// Fingerprint::repair is a repair's name, followed by "+pad" if the call went through that one too.
namespace lockstep {

// Whether a rank's buffer is filled up to the longest one's length, so that lengths may differ.
[[nodiscard]] inline bool pads_short_buffers(const Fingerprint& call) { return call.repair.ends_with("pad"); }

// Empty if there is none.
[[nodiscard]] inline std::string_view repair_besides_padding(const Fingerprint& call) {
    const std::string_view names = call.repair;
    if (!pads_short_buffers(call)) return names;
    const size_t plus = names.rfind('+');
    return names.substr(0, plus == std::string_view::npos ? 0 : plus);
}

}  // namespace lockstep
