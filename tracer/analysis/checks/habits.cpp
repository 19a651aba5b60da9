#include "analysis/checks/habits.hpp"

#include "analysis/thresholds.hpp"

namespace lockstep {

CallRef usual_next_call(const Evidence& evidence, ProcessId process, std::span<const CallIndex> earlier) {
    const auto deed = [&](size_t at) { return evidence.likenesses.of({process, earlier[at]}).deed(); };
    CallRef usual;
    size_t longest = 0;
    for (size_t then = earlier.size(); then-- > 1 && longest < threshold::outlook_calls;) {
        size_t same = 0;
        while (same < then && same < threshold::outlook_calls &&
               deed(then - 1 - same) == deed(earlier.size() - 1 - same))
            ++same;
        if (same <= longest || evidence.likenesses.of({process, earlier[then]}).place == 0) continue;
        longest = same;
        usual = {process, earlier[then]};
    }
    return usual;
}

}  // namespace lockstep
