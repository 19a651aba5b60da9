#pragma once

#include <cstdint>
#include <vector>

#include "model/path.hpp"

namespace lockstep {

// What a call looks like, as hashes that are equal on ranks that do the same.
struct Likeness {
    uint64_t operation = 0;
    uint64_t gist = 0;   // the operation, and those arguments that are the same on every rank of a correct call
    uint64_t place = 0;  // the path; 0 if unknown

    // One line may make several kinds of call.
    [[nodiscard]] uint64_t deed() const { return place + operation; }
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
// By the user's lines and the libraries' names, since a library may branch on the rank as it likes. 0 for no path.
[[nodiscard]] uint64_t place_of(const Path& path);

}  // namespace lockstep
