#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/checks/evidence.hpp"
#include "analysis/checks/particulars.hpp"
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

// A case is dropped if any check finds one of these, whichever of the two ran first. Cases that give way to errors
// do not count as such.
struct Unless {
    bool error = false;
    bool error_in_a_call = false;  // as opposed to an outcome, such as a deadlock
    bool broken_order = false;
    bool outcome = false;  // an error or a warning that tells how the run came to a stop
};

// A kind, at its usual severity or another.
struct Charge {
    Kind kind = Kind::op_mismatch;
    Severity severity = info(kind).severity;
};

// The facts of a finding, with what it takes to put it in causal order and into words.
struct Case {
    Finding finding;  // without its title, message, groups, notes and help
    Particulars particulars;
    bool proven = false;    // it was opened as an error, even if a gap in the trace has since made it a warning
    bool survived = false;  // it was an error until all its ranks got over it

    // The report shows either the whole column with these suspects in it, or these calls, or neither.
    std::optional<Members> column_suspects;
    std::vector<CallRef> suspect_calls;
    std::vector<ProcessId> without_gradients;  // where DDP left out a call, and so brought the case about

    int64_t time_ns = 0;
    std::vector<Mark> marks;
    Fallout fallout = Fallout::never;
    bool in_doubt = false;  // calls that went untraced could have caused it
    Unless unless;
};

[[nodiscard]] Case case_of_call(const Evidence& evidence, Charge charge, CallRef call, Particulars particulars = {});
// A case about no call in particular.
[[nodiscard]] Case case_of_run(Charge charge, Particulars particulars);

// Makes the case one about the whole column of its call, with these members as the suspects.
void add_column(const Evidence& evidence, Case& found, std::span<const int32_t> suspects);
// Makes the call's rank a suspect.
void add_suspect(const Evidence& evidence, Case& found, CallRef call);

// Whether one of some members got an error from a call or ended badly, which may have changed its course.
[[nodiscard]] bool had_trouble(const Evidence& evidence, const Comm& comm, std::span<const int32_t> members);
// What the library said of the call or the message that a process is blocked in; null if nothing.
[[nodiscard]] const CallError* error_of_wait(const Evidence& evidence, ProcessId process);
[[nodiscard]] Ranks world_ranks(const Comm& comm, std::span<const int32_t> members);
[[nodiscard]] Ranks ranks_of(const Trace& trace, std::span<const ProcessId> processes);
// Those who made some calls on one communicator.
[[nodiscard]] Members members_of(const Trace& trace, std::span<const CallRef> calls);

}  // namespace lockstep
