#pragma once

#include <cstdint>
#include <vector>

#include "model/trace.hpp"

namespace lockstep {

// What a call looks like, as hashes that are equal on ranks that do the same.
struct Likeness {
    uint64_t operation = 0;
    uint64_t gist = 0;   // the operation, and those arguments that are the same on every rank of a correct call
    uint64_t place = 0;  // the source line, or the whole stack where there is one; 0 if unknown
};

class Likenesses {
public:
    explicit Likenesses(const Trace& trace);

    [[nodiscard]] const Likeness& of(CallRef call) const {
        return by_context_[call.process][trace_.processes[call.process].calls.context(call.index)];
    }
    [[nodiscard]] const Likeness& of(ProcessId process, ContextId context) const {
        return by_context_[process][context];
    }

private:
    const Trace& trace_;
    std::vector<std::vector<Likeness>> by_context_;
};

// Equal for sites on one source line, of which a compiler may make several.
[[nodiscard]] uint64_t place_of(const Site& site);

}  // namespace lockstep
