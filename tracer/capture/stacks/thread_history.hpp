#pragma once

#include <cstdint>

#include "spool/snapshot.hpp"

namespace lockstep::capture {

// One thread's last few samples during a standstill.
class ThreadHistory {
public:
    void add(spool::RawStack stack, Activity activity, int64_t processor_time_ns);
    // For a thread that has taken its own stack as the process ends, and so cannot tell what it was doing.
    void add_last(spool::RawStack stack);
    // For a running thread whose stack has not come yet.
    void note_running();

    spool::SampledThread sampled;

private:
    void begin_sighting(spool::RawStack stack);

    int64_t processor_time_ns_ = 0;
    int32_t samples_without_running_ = 0;
};

}  // namespace lockstep::capture
