#pragma once

#include <cstdint>
#include <vector>

#include "analysis/analysis.hpp"
#include "analysis/matching/aligner.hpp"

namespace lockstep {

// All that the checks read.
struct Evidence {
    const Trace& trace;
    const Analysis& analysis;  // complete but for the findings
    const Likenesses& likenesses;
    const std::vector<Matching>& matchings;  // by CommId

    [[nodiscard]] const Process& process(CallRef call) const { return trace.processes[call.process]; }
    // On the corrected clock.
    [[nodiscard]] int64_t entered_ns(CallRef call) const {
        return trace.enter_ns(call) + analysis.clocks[call.process].offset_ns;
    }
    [[nodiscard]] const CallError* error(CallRef call) const {
        const CallDetail* const detail = trace.detail(call);
        return detail && detail->error ? &*detail->error : nullptr;
    }
};

}  // namespace lockstep
