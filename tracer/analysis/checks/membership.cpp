#include <algorithm>
#include <cstdlib>

#include "analysis/checks/checks.hpp"
#include "model/back_ends.hpp"

namespace lockstep {
namespace {

bool from_outside(const Trace& trace, const CallContext& context) {
    const Fingerprint& call = trace.fingerprints[context.fingerprint];
    return context.comm == no_id && context.nesting != Nesting::part && info(call.op).family != Family::local &&
           call.api != Api::corrected && call.repair.empty() && call.flaw.empty() && call.op != Op::finalize;
}

bool leaves_out(const Comm& comm, const Trace& trace, ProcessId process) {
    return comm.world == trace.processes[process].world &&
           std::ranges::count(comm.members, process, &Member::process) == 0;
}

// The call nearest in time that the members of some group without this rank made from the same place.
CallRef members_call(const Evidence& evidence, CallRef outsider) {
    const Likeness& wanted = evidence.likenesses.of(outsider);
    CallRef nearest;
    const auto distance = [&](CallRef call) {
        return std::abs(evidence.entered_ns(call) - evidence.entered_ns(outsider));
    };
    for (const Comm& comm : evidence.trace.comms) {
        if (!leaves_out(comm, evidence.trace, outsider.process)) continue;
        const Member& busiest =
            *std::ranges::max_element(comm.members, {}, [](const Member& member) { return member.calls.size(); });
        for (const CallIndex index : busiest.calls.calls()) {
            const CallRef call{busiest.process, index};
            const Likeness& theirs = evidence.likenesses.of(call);
            if (theirs.place != wanted.place || theirs.operation != wanted.operation) continue;
            if (!nearest || distance(call) < distance(nearest)) nearest = call;
        }
    }
    return nearest;
}

// The latest constructor that the rank took part in and that gave it nothing.
CallRef fruitless_constructor(const Trace& trace, CallRef outsider) {
    for (CallRef call = outsider; call.index-- > 0;) {
        const CommId parent = trace.context(call).comm;
        if (info(trace.fingerprint(call).op).family != Family::constructor || parent == no_id) continue;
        const int64_t seq = trace.seq(call);
        const bool joined = std::ranges::any_of(trace.comms, [&](const Comm& comm) {
            return comm.parent == parent && comm.parent_seq == seq && !leaves_out(comm, trace, call.process);
        });
        if (!joined && trace.comms[parent].parent != no_id && seq == 0 && trace.comms[parent].parent_seq == no_seq)
            continue;
        if (!joined) return call;
    }
    return {};
}

CommId likely_group(const Evidence& evidence, CallRef outsider, CallRef constructor) {
    const Trace& trace = evidence.trace;
    if (const CallRef call = members_call(evidence, outsider)) return trace.context(call).comm;
    const BackEnd& back_end = back_end_of(trace.fingerprint(outsider));
    for (auto id = static_cast<CommId>(trace.comms.size()); id-- > 0;) {
        const Comm& comm = trace.comms[id];
        const bool made_there =
            constructor ? comm.parent == trace.context(constructor).comm && comm.parent_seq == trace.seq(constructor)
                        : back_end.ignores_outsiders && comm.kind == back_end.group_kind;
        if (made_there && leaves_out(comm, trace, outsider.process)) return id;
    }
    return no_id;
}

}  // namespace

void check_membership(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    Gathering outsiders{book};
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const Process& process = trace.processes[id];
        if (std::ranges::none_of(process.contexts,
                                 [&](const CallContext& context) { return from_outside(trace, context); }))
            continue;
        for (CallRef call{id, 0}; call.index < process.calls.size(); ++call.index) {
            if (!from_outside(trace, trace.context(call))) continue;
            const bool allowed = back_end_of(trace.fingerprint(call)).ignores_outsiders;
            outsiders.add({Kind::not_member, allowed ? Severity::warning : Severity::error}, call);
        }
    }
    outsiders.close([&](Case& found) {
        const CallRef constructor = fruitless_constructor(trace, found.finding.call);
        found.finding.comm = likely_group(evidence, found.finding.call, constructor);
        found.particulars = Outsider{constructor};
    });
}

}  // namespace lockstep
