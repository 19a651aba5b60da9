#include "analysis/next_steps.hpp"

#include <algorithm>
#include <limits>

#include "analysis/outcome.hpp"
#include "model/back_ends.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

std::string_view unfed_op(Op op) {
    switch (op) {
        case Op::file_open: return "MPI-IO";
        case Op::win_create:
        case Op::win_allocate:
        case Op::win_allocate_shared:
        case Op::win_create_dynamic: return "one-sided communication";
        case Op::comm_spawn:
        case Op::comm_spawn_multiple:
        case Op::comm_accept:
        case Op::comm_connect: return "spawn and connect";
        default: return "";
    }
}

std::string_view unfed_arguments(const Fingerprint& call) {
    if (!back_end_of(call).runs_on_mpi && call.api != Api::torch) return back_end_of(call).name;
    for (const std::optional<Buffer>* side : {&call.send, &call.recv}) {
        if (*side && ((*side)->device.memory == Memory::cuda || (*side)->device.memory == Memory::managed))
            return "data on a GPU";
    }
    if (call.recv && call.recv->type && !call.recv->type->layout_known)
        return "a datatype whose layout is not recorded";
    return unfed_op(call.op);
}

std::optional<int32_t> rank_to_rerun(const Finding& finding) {
    if (!finding.suspects.empty()) return finding.suspects.front();
    if (finding.groups.empty() || finding.groups.back().ranks.empty()) return std::nullopt;
    return finding.groups.back().ranks.front();
}

// How many of its calls a rerun must be fed to reach the finding.
CallNumber calls_to_reach(const Trace& trace, ProcessId id, const Finding& finding) {
    constexpr CallNumber all = std::numeric_limits<CallNumber>::max();
    if (finding.kind == Kind::rank_failed || finding.kind == Kind::stalled_rank) return all;
    const Process& process = trace.processes[id];
    for (const RankGroup& group : finding.groups) {
        if (group.message && group.message->process == id) return group.message->next_call;
    }
    if (finding.call.process == id) return process.number_of(finding.call.index) + 1;
    if (finding.comm == no_id || finding.seq == no_seq) return all;
    for (const Member& member : trace.comms[finding.comm].members) {
        if (member.process != id) continue;
        for (const CallIndex call : member.calls.calls()) {
            if (trace.seq({id, call}) >= finding.seq) return process.number_of(call) + 1;
        }
    }
    return all;
}

std::string_view unfed_among(const Trace& trace, ProcessId id, CallNumber calls) {
    const Process& process = trace.processes[id];
    const auto is_unfed = [&](const CallContext& context) { return !unfed_kind(trace, context).empty(); };
    const CallIndex end = std::ranges::any_of(process.contexts, is_unfed) ? process.first_call_from(calls) : 0;
    for (CallIndex call = 0; call < end; ++call) {
        if (is_unfed(process.context_of(call))) return unfed_kind(trace, process.context_of(call));
    }
    for (uint32_t series = 0; trace.messages && series < series_count; ++series) {
        const LogId log = log_of(id, static_cast<Series>(series));
        for (MessageRef ref{log, 0}; ref.index < trace.messages->logs[log].messages.size(); ++ref.index) {
            if ((*trace.messages)[ref].next_call >= calls) break;
            if (const std::string_view kind = unfed_kind(trace, ref); !kind.empty()) return kind;
        }
    }
    return "";
}

}  // namespace

// An excerpt may have a communicator's calls without the one that made it, and a spawned process has made none.
std::string_view unfed_kind(const Trace& trace, const CallContext& call) {
    if (call.comm != no_id) {
        const Comm& comm = trace.comms[call.comm];
        if (comm.kind == CommKind::file) return unfed_op(Op::file_open);
        if (comm.kind == CommKind::window) return unfed_op(Op::win_create);
        if (comm.kind == CommKind::inter && !comm.matchable &&
            std::ranges::count(comm.members, unknown_rank, &Member::world_rank) > 0)
            return unfed_op(Op::comm_spawn);
    }
    return unfed_arguments(trace.fingerprints[call.fingerprint]);
}

std::string_view unfed_kind(const Trace& trace, MessageRef message) {
    const MessageContext& context = trace.messages->context(message);
    if (context.function.starts_with("Isendrecv")) return "Isendrecv";
    if ((*trace.messages)[message].state == MessageState::released && context.direction() == Direction::receive)
        return "a receive whose request was freed";
    return unfed_arguments(context.arguments);
}

std::string debug_obstacle(const Trace& trace, const Finding& finding) {
    const auto is_out_of_reach = [](const Fingerprint& call) {
        const bool is_on_gpu = call.primary() && call.primary()->device.memory == Memory::cuda;
        return is_on_gpu || !(back_end_of(call).runs_on_mpi || call.api == Api::torch);
    };
    if (!trace.source.empty() || std::ranges::any_of(trace.fingerprints, is_out_of_reach))
        return "cannot rerun a log or calls on a GPU";
    const std::optional<int32_t> rank = rank_to_rerun(finding);
    if (!rank) return "needs a rank, and this finding names none";
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        if (trace.processes[id].world != finding.world || trace.processes[id].rank != *rank) continue;
        const std::string_view kind = unfed_among(trace, id, calls_to_reach(trace, id, finding));
        if (!kind.empty()) return ("cannot rerun rank " + std::to_string(*rank)).append(", which uses ").append(kind);
    }
    return "";
}

std::optional<std::string> debug_command(const Trace& trace, const Finding& finding, const std::string& trace_path) {
    const std::optional<int32_t> rank = rank_to_rerun(finding);
    if (!rank || !debug_obstacle(trace, finding).empty()) return std::nullopt;
    return "lockstep debug " + shell_quoted(trace_path) + " --rank " + std::to_string(*rank) +
           (finding.id == 0 ? "" : " --finding " + std::to_string(finding.id)) + " -- PROGRAM";
}

std::string record_for_debug_command(const Trace& trace, int32_t rank, const std::string& more_options) {
    const std::string number = std::to_string(rank);
    const bool may_hang = job_outcome(trace) == JobOutcome::killed || trace.running();
    return "lockstep run --payload full --messages --payload-only rank=" + number +
           (more_options.empty() ? "" : " " + more_options) + (may_hang ? " --on-hang kill" : "") + " -o rank" +
           number + ".db -- " + (trace.command.empty() ? "COMMAND" : trace.command);
}

}  // namespace lockstep
