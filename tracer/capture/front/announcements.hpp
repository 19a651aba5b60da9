#pragma once

#include "capture/front/recorder.hpp"

// What outer layers have said about calls that compiled code will make, where no OuterCall can be set around them.
namespace lockstep::capture {

void add_announcement(Announcement calls);
[[nodiscard]] const Announcement* find_announcement(const Fingerprint& call, const void* return_address);

}  // namespace lockstep::capture
