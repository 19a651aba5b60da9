#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "analysis/outcome.hpp"
#include "viewer/state/run.hpp"

namespace lockstep::viewer {

// What went wrong first. The banner, the first selection and the Hang view all go by it, and so agree.
struct Cause {
    explicit Cause(const Run& run);

    JobOutcome outcome = JobOutcome::unknown;
    bool halted = false;         // the job failed, was killed or stands still, or its record ends amid waits
    int32_t finding = 0;         // the one for the banner, or 0
    ProcessId process = no_id;   // where to look, if the job has halted and no finding says why
    std::vector<int32_t> guilt;  // by ProcessId: the first finding that may explain the halt and suspects it, or 0
    std::map<int32_t, std::string> culprits;  // culprit_text by finding, which is slow for many suspects

    [[nodiscard]] bool is_explained() const { return halted && process == no_id; }
};

}  // namespace lockstep::viewer
