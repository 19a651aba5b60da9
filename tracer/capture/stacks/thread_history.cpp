#include "capture/stacks/thread_history.hpp"

#include <algorithm>
#include <utility>

namespace lockstep::capture {
namespace {

// What a thread did before this many samples no longer counts, so one that ran and then blocked for good shows as
// blocked.
constexpr int32_t recent_samples = 3;

bool same_frames(std::span<const spool::Frame> some, std::span<const spool::Frame> others) {
    return std::ranges::equal(some, others, {}, &spool::Frame::site, &spool::Frame::site);
}

}  // namespace

void ThreadHistory::begin_sighting(spool::RawStack stack) {
    std::vector<spool::Sighting>& sightings = sampled.sightings;
    sightings.insert(sightings.begin(), {std::move(stack)});
    samples_without_running_ = recent_samples;
}

void ThreadHistory::add(spool::RawStack stack, Activity activity, int64_t processor_time_ns) {
    std::vector<spool::Sighting>& sightings = sampled.sightings;
    const bool ran = std::exchange(processor_time_ns_, processor_time_ns) != processor_time_ns;
    if (!sightings.empty() && same_frames(sightings.front().stack, stack)) {
        ++sightings.front().samples;
        samples_without_running_ = ran ? 0 : samples_without_running_ + 1;
    } else {
        begin_sighting(std::move(stack));
    }
    sampled.activity = activity;
    sightings.front().ran = activity == Activity::computing || samples_without_running_ < recent_samples;
    auto kept = sightings.begin();
    for (int32_t samples = 0; kept != sightings.end() && samples <= recent_samples; ++kept) samples += kept->samples;
    sightings.erase(kept, sightings.end());
}

void ThreadHistory::add_last(spool::RawStack stack) {
    std::vector<spool::Sighting>& sightings = sampled.sightings;
    // A signal moves a thread back by one instruction, if its call is to be made again.
    if (!sightings.empty() && !stack.empty() && !sightings.front().stack.empty() &&
        same_frames(std::span{sightings.front().stack}.subspan(1), std::span{stack}.subspan(1))) {
        ++sightings.front().samples;
        return;
    }
    const bool was_running = !sightings.empty() && sightings.front().ran;
    begin_sighting(std::move(stack));
    sightings.front().ran = was_running;
    if (!was_running) sampled.activity = Activity::unknown;
}

void ThreadHistory::note_running() {
    if (sampled.sightings.empty()) sampled.activity = Activity::computing;
}

}  // namespace lockstep::capture
