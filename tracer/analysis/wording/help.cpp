#include "analysis/wording/help.hpp"

#include <algorithm>
#include <csignal>
#include <set>

#include "analysis/whereabouts.hpp"
#include "analysis/wording/caller.hpp"
#include "model/back_ends.hpp"
#include "model/path.hpp"
#include "model/snapshot.hpp"
#include "model/text.hpp"

// Each function here gives nothing for a kind that it has no better words for.
namespace lockstep {
namespace {

struct Topic {
    const Finding& finding;
    const Fingerprint& call;
    const CollectiveInfo& op;
    CallerOfCollective caller;
    int32_t rank;  // that made the call

    [[nodiscard]] bool gathers() const { return op.flow == Flow::gather || op.flow == Flow::allgather; }
    [[nodiscard]] bool from_python() const { return caller.language == CallerOfCollective::Language::python; }
    // The end of a sentence, which offers one of the corrected collectives if the caller can use it.
    [[nodiscard]] std::string or_use(std::string_view name, const std::string& reason) const {
        const std::string full_name = caller.corrected_name(name);
        return full_name.empty() ? "." : ", or use " + full_name + ", which " + reason + ".";
    }
};

ProcessId first_suspect(const Trace& trace, const Finding& finding) {
    const auto suspect = std::ranges::find_if(trace.processes, [&](const Process& process) {
        return process.world == finding.world && process.rank == finding.suspects.front();
    });
    return static_cast<ProcessId>(suspect - trace.processes.begin());
}

std::string help_for_stall(const std::vector<const ThreadStack*>& threads) {
    switch (threads.empty() ? Activity::unknown : threads.front()->activity) {
        case Activity::computing:
            return "check what ends the loop at this line; if the rank only has more work, share that out or wait "
                   "longer.";
        case Activity::sleeping:
            return "find out what this code waits for between its sleeps, and why that does not come.";
        case Activity::lock:
            return "find the thread or process that should release this lock; lockstep stacks shows the other threads.";
        case Activity::disk: return "check the file that this line uses, and its file system on that host.";
        case Activity::socket:
            return "check whatever is at the other end of this socket or pipe, and give the wait a timeout.";
        case Activity::other_wait:
        case Activity::unknown: break;
    }
    return "";
}

std::string help_for_failure(const Snapshot* snapshot) {
    if (!snapshot || !snapshot->failure) return "";
    const Failure& failure = *snapshot->failure;
    const std::string rest = "; whatever the other ranks printed afterwards follows from it.";
    if (failure.cause == Failure::Cause::exception) return "start with this exception" + rest;
    if (failure.cause == Failure::Cause::mpi_error) return "check this call's arguments against MPI's message" + rest;
    if (failure.what == signal_name(SIGFPE)) return "look for a division by zero at this line" + rest;
    const bool bad_access = failure.what == signal_name(SIGSEGV) || failure.what == signal_name(SIGBUS);
    return bad_access ? "check the pointers and indexes at this line" + rest : "";
}

std::string help_for_gradients(const Topic& topic) {
    if (traits_of(topic.finding.kind).breaks_order) {
        return "look for a batch, a layer or a collective of your own that only some ranks skip, since all must run "
               "the "
               "same steps. For uneven data, DistributedDataParallel has join().";
    }
    if (topic.finding.kind != Kind::count_mismatch && topic.finding.kind != Kind::shape_mismatch) return "";
    return "these are gradients; build the same model on every rank, and use the same parameters in each step.";
}

// The user chooses neither the collective nor its arguments, only what to ask of the library.
std::string help_through_library(const Topic& topic) {
    const bool sizes_differ = topic.call.op == Op::file_set_size && topic.finding.kind == Kind::invalid_argument;
    if (sizes_differ)
        return "the ranks disagree on what the file holds; create each dataset, group and attribute on every rank.";
    const std::string entry = topic.caller.entry_or_library();
    if (const auto& parting = topic.caller.parting_entry; parting && traits_of(topic.finding.kind).breaks_order) {
        return (parting->empty() ? "the ranks take different ways inside the library"
                                 : "only some ranks reach " + *parting + " here, which is collective") +
               "; look for an option, a callback or data that differs between the ranks.";
    }
    const bool has_result = topic.op.flow == Flow::allreduce || topic.gathers();
    switch (topic.finding.kind) {
        case Kind::extra_call:
            if (!has_result) return "call " + entry + " on every rank, since it is collective.";
            return "call " + entry + " on every rank, and use the result only on rank " + std::to_string(topic.rank) +
                   ".";
        case Kind::missing_rank: return "call " + entry + " on every rank, also on one that has no data of its own.";
        case Kind::op_mismatch:
        case Kind::call_mismatch:
        case Kind::root_mismatch:
        case Kind::reduce_op_mismatch:
        case Kind::in_place_mismatch:
            return entry +
                   " is collective: all ranks must call it at the same point, with the same options. Look for a " +
                   "branch on the rank or on local data.";
        case Kind::count_mismatch:
        case Kind::shape_mismatch:
            if (topic.call.api == Api::torch && topic.gathers())
                return "pad the tensors to one shape on all ranks before " + entry +
                       ", and cut the padding off afterwards.";
            return "what you give " + entry +
                   " must have one size on all ranks; look for a size that depends on local data.";
        case Kind::dtype_mismatch: return "give " + entry + " one element type on all ranks.";
        case Kind::layout_mismatch:
            return "make the arrays contiguous, in one order on all ranks, before " + entry + ".";
        case Kind::not_member: return "call " + entry + " only on the members of the group that it works on.";
        case Kind::count_overflow:
            return "give " + entry + " less data at a time, or use a version that counts in 64 bits.";
        case Kind::buffer_overlap:
        case Kind::buffer_modified:
            return "give " + entry +
                   " separate arrays for input and output, and leave them alone until it has finished.";
        case Kind::invalid_argument:
        case Kind::op_on_derived_type:
        case Kind::died_in_call:
            return "check what you pass to " + entry +
                   "; if that is right, the fault lies in the library, so report it there.";
        case Kind::deadlock:
        case Kind::possible_deadlock:
            return "these library functions are collective: call them on all ranks in one order, also on a rank that "
                   "has no data of its own.";
        case Kind::request_leak: return "finish what " + entry + " has started before the program ends.";
        case Kind::comm_leak: return "destroy or close what " + entry + " makes, or make it once and reuse it.";
        case Kind::thread_race:
            return "call " + entry + " from one thread only, or give each thread a communicator of its own.";
        default: return "";
    }
}

// For PyTorch and NCCL, which have neither MPI's v forms nor its constants.
std::string help_without_mpi(const Topic& topic) {
    const bool torch = topic.call.api == Api::torch;
    switch (topic.finding.kind) {
        case Kind::count_mismatch:
        case Kind::shape_mismatch:
            if (torch && topic.call.primary() && topic.call.primary()->dtype() == Dtype::unknown) {
                return "these may be different calls, so look for one that only some ranks make; a barrier shows as an "
                       "Allreduce of one element. If they are one call, give it the same size on all ranks.";
            }
            if (topic.op.flow == Flow::alltoall)
                return "exchange the split sizes first, so that each rank expects what the others send.";
            if (topic.gathers()) {
                return std::string{"pad the tensors to one shape on all ranks, and cut the padding off afterwards"} +
                       (torch ? "; all_gather_object takes any sizes." : ".");
            }
            if (topic.op.flow != Flow::allreduce || !torch || !topic.from_python())
                return "work the shape out from values that all ranks share, or broadcast it first.";
            return "if each rank picks its own rows, use " + topic.caller.corrected_name("all_reduce_indexed") +
                   "; if they should agree, check how each is seeded.";
        case Kind::layout_mismatch: return "call contiguous() on the tensor, and pass the result.";
        case Kind::root_mismatch:
            return torch ? "all ranks must pass the same src or dst, which is a global rank also on a smaller group."
                         : "";
        case Kind::missing_rank:
            return "every member must make the call; let the ranks agree, by reducing a flag, before one skips it or "
                   "leaves.";
        case Kind::extra_call:
            return "move the call out of the rank-dependent branch, or make it on a group of just those ranks.";
        case Kind::not_member: return "call it only on the group's members.";
        case Kind::count_overflow: return "split the tensor, and make one call for each part.";
        case Kind::deadlock:
        case Kind::possible_deadlock: return "make these calls in one order on all ranks.";
        case Kind::thread_race: return "give each thread a group of its own, or make all calls from one thread.";
        case Kind::died_in_call:
            return "read what this rank printed last, and check that its tensors are alive and on its own device.";
        default: return "";
    }
}

std::string help_for_mpi_sizes(const Topic& topic) {
    if (topic.op.blocks != Blocks::equal)
        return "exchange the counts first, so that each rank expects what the others send.";
    if (topic.gathers() || topic.op.flow == Flow::scatter || topic.op.flow == Flow::alltoall) {
        return "counts are per rank, not in all; if lengths may differ, use " +
               display_name(topic.call.op, Form::blocking) + "v.";
    }
    const std::string indexed = topic.caller.corrected_name("all_reduce_indexed");
    if (topic.op.flow == Flow::allreduce && topic.finding.kind == Kind::shape_mismatch && !indexed.empty())
        return "if each rank picks its own rows, use " + indexed + "; if they should agree, check how each is seeded.";
    return "work the size out from values that all ranks share, or broadcast it first.";
}

std::string help_for_overlap(const Topic& topic) {
    if (topic.call.overlaps_pending && !topic.call.aliased) return "wait for a call before reusing its buffers.";
    if (topic.call.aliased) {
        if (topic.op.in_place == InPlace::never) return "pass separate buffers.";
        return "pass separate buffers, or " + topic.caller.mpi_name("IN_PLACE") + " for one of them.";
    }
    return std::string{"give each block a place of its own; this call's displacements count "} +
           (topic.op.blocks == Blocks::typed ? "bytes, not elements." : "elements of the receive type.");
}

std::string help_for_mpi_overflow(const Topic& topic) {
    if (topic.call.object)
        return "send less at a time, or wrap the communicator in mpi4py.util.pkl5.Intracomm, which has no such limit.";
    const std::string remedy =
        topic.from_python() ? "send the array in parts" : "use the _c form of the call, from MPI 4";
    if (topic.op.flow != Flow::allreduce) return remedy + ".";
    return remedy + topic.or_use("all_reduce", "counts in 64 bits");
}

std::string help_for_mpi(const Topic& topic) {
    const CallerOfCollective& caller = topic.caller;
    switch (topic.finding.kind) {
        case Kind::count_mismatch:
        case Kind::shape_mismatch: return help_for_mpi_sizes(topic);
        case Kind::buffer_overlap: return help_for_overlap(topic);
        case Kind::count_overflow: return help_for_mpi_overflow(topic);
        case Kind::in_place_mismatch:
            return topic.op.rooted() ? "only the root may pass " + caller.mpi_name("IN_PLACE") + "."
                                     : "pass " + caller.mpi_name("IN_PLACE") + " on all ranks or on none.";
        case Kind::layout_mismatch:
            return std::string{topic.from_python() ? "pass copies from numpy.ascontiguousarray"
                                                   : "make the arrays contiguous in one order"} +
                   (topic.op.flow == Flow::allreduce ? topic.or_use("all_reduce", "follows strides") : ".");
        case Kind::missing_rank:
            return "every member must make the call; let the ranks agree, with an Allreduce of a flag, before one "
                   "skips it or leaves.";
        case Kind::not_member:
            return "call it only on members; the other ranks hold " + caller.mpi_name("COMM_NULL") +
                   ", so test for that.";
        case Kind::op_on_derived_type:
            return std::string{"reduce a contiguous copy with its basic type"} +
                   (topic.call.form == Form::blocking ? ", or run with --repair." : ".");
        case Kind::died_in_call:
            if (topic.op.family != Family::data)
                return "check this call's arguments, and that its handles are set and not yet freed.";
            return "check that each buffer holds its count, and that the handles are set and not yet freed; if "
                   "lockstep replay "
                   "crashes too, the MPI library is at fault.";
        case Kind::invalid_argument:
            return topic.call.flaw.ends_with("freed")
                       ? "set the handle before this call, and free it only after its last use."
                       : "";
        default: return "";
    }
}

std::string help_for_horovod(const Topic& topic) {
    const Kind kind = topic.finding.kind;
    if (kind == Kind::deadlock)
        return "Horovod pairs tensors by name: every rank must submit each name, and wait for none that the others "
               "submit only later.";
    if (kind == Kind::invalid_argument && !topic.call.settings.empty())
        return "give the tensor a name. Horovod numbers those without one by all the calls that the rank has made.";
    if (kind == Kind::shape_mismatch && topic.call.ragged)
        return "only the first axis may differ between ranks; pad the other axes to one length.";
    return kind == Kind::not_member ? "make the call only where process_set.included() is true." : "";
}

std::string help_for_call(const Trace& trace, const Finding& finding) {
    const Fingerprint& call = trace.fingerprint(finding.call);
    const Topic topic{finding, call, info(call.op), caller_of(trace, finding.call), trace.rank(finding.call)};
    if (std::string help = call.api == Api::horovod ? help_for_horovod(topic) : ""; !help.empty()) return help;
    if (finding.kind == Kind::shape_mismatch && finding.severity != Severity::error && !topic.gathers())
        return "elements are combined in memory order; give the array one shape on all ranks.";
    // A rank that skips a backward pass meets the others' gradients with its next forward pass.
    const bool in_training_step =
        topic.caller.in_backward_pass ||
        (traits_of(finding.kind).breaks_order &&
         path_of(trace, finding.call).entries_text().ends_with("DistributedDataParallel.forward"));
    std::string help = in_training_step ? help_for_gradients(topic) : "";
    if (help.empty() && topic.caller.through_library) help = help_through_library(topic);
    if (!help.empty()) return help;
    return back_end_of(call).runs_on_mpi ? help_for_mpi(topic) : help_without_mpi(topic);
}

std::string fitted_help(const Trace& trace, const Finding& finding) {
    if (finding.kind == Kind::stalled_rank)
        return help_for_stall(telling_threads(trace, first_suspect(trace, finding)));
    if (finding.kind == Kind::rank_failed)
        return help_for_failure(trace.processes[first_suspect(trace, finding)].snapshot.get());
    if (finding.kind == Kind::coverage_gap && !trace.source.empty())
        return "the verdict covers only what the files hold; lockstep run records everything.";
    return finding.call ? help_for_call(trace, finding) : "";
}

std::string listed(const std::set<std::string>& names) {
    std::string text;
    for (const std::string& name : names) text += (text.empty() ? "" : name == *names.rbegin() ? " and " : ", ") + name;
    return text;
}

}  // namespace

std::string help_for(const Trace& trace, const Finding& finding) {
    const std::string help = fitted_help(trace, finding);
    return help.empty() ? std::string{info(finding.kind).help} : help;
}

std::string note_on_debug_information(const Trace& trace, const Finding& finding) {
    std::set<std::string> own, installed;
    const auto look_at = [&](const Site* site) {
        if (!site || !site->file.empty() || site->module.empty()) return;
        (is_installed(*site) ? installed : own).insert(site->module.substr(site->module.rfind('/') + 1));
    };
    if (finding.site != no_id) look_at(&trace.sites[finding.site]);
    if (finding.call) look_at(path_of(trace, finding.call).site);
    for (const RankGroup& group : finding.groups) {
        if (group.call) look_at(path_of(trace, group.call).site);
        if (group.message) look_at(path_of(trace, group.message->site, group.message->stack).site);
        for (const SiteId frame : group.stack) {
            if (trace.sites[frame].role == FrameRole::own) look_at(&trace.sites[frame]);
        }
    }
    const std::string none = "No debug information was found for ";
    if (!own.empty()) return none + listed(own) + "; build with -g to get files and lines.";
    return installed.empty() ? ""
                             : none + listed(installed) + "; a package of debug symbols would give files and lines.";
}

}  // namespace lockstep
