#pragma once

#include <otf2/otf2.h>

#include <span>

#include "formats/otf2/timeline.hpp"

namespace lockstep::otf2 {

// The library's own words for what went wrong. The catcher adds the archive's name.
struct Failure {
    OTF2_ErrorCode code;
};
inline void require(OTF2_ErrorCode code) {
    if (code != OTF2_SUCCESS) throw Failure{code};
}

// Writes one thread's spans, which are in the order of time, as nested regions with the transfers inside. Returns the
// time of the last event.
OTF2_TimeStamp write_events(OTF2_EvtWriter* writer, const Timeline& timeline, std::span<const Span> spans);

}  // namespace lockstep::otf2
