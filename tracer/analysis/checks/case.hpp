#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "analysis/checks/evidence.hpp"
#include "model/finding.hpp"

namespace lockstep {

// Where in one process's calls a fault lies; no_id for the end.
struct Mark {
    ProcessId process = no_id;
    CallIndex index = no_id;
    bool absent = false;  // the process made no call there, so the fault lies somewhere before this one
};

// Which earlier errors could have caused a finding, besides those that put its communicator out of step.
enum class Fallout : uint8_t { never, on_its_comm, on_its_ranks };

// A finding, with what it takes to put it in causal order.
struct Case {
    Finding finding;
    int64_t time_ns = 0;
    std::vector<Mark> marks;
    Fallout fallout = Fallout::never;
    bool in_doubt = false;  // calls that went untraced could have caused it
};

// Whether a communicator's calls are out of step after a fault of this kind.
[[nodiscard]] constexpr bool breaks_order(Kind kind) {
    return kind == Kind::op_mismatch || kind == Kind::missing_rank || kind == Kind::extra_call;
}

// A case about one call. The title is the kind and the call's name.
[[nodiscard]] Case case_of_call(const Evidence& evidence, Kind kind, Severity severity, CallRef call);
// A case about no call in particular.
[[nodiscard]] Case case_titled(Kind kind, Severity severity, std::string title);

// What to say about a member beside its call, or in place of it. Members with other remarks form other groups.
using Remark = std::function<std::string(uint32_t member, CallRef call)>;

// Adds the column of the case's call: the suspects, given as members, a group for each way of calling, and what came
// before and after.
void add_column(const Evidence& evidence, Case& found, std::span<const int32_t> suspects, const Remark& remark = {});
// Makes the call's rank a suspect, in a group with those that did the same.
void add_suspect(const Evidence& evidence, Case& found, CallRef call, const std::string& remark = {});

// Whether one of some members got an error from a call or ended badly, which may have changed its course.
[[nodiscard]] bool had_trouble(const Evidence& evidence, const Comm& comm, std::span<const int32_t> members);
// "in Recv at a.c:7", "exited with status 1"
[[nodiscard]] std::string whereabouts(const Evidence& evidence, ProcessId process);
// The world ranks of some members, ascending.
[[nodiscard]] std::vector<int32_t> world_ranks(const Comm& comm, std::span<const int32_t> members);

}  // namespace lockstep
