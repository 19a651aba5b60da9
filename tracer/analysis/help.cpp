#include "analysis/help.hpp"

namespace lockstep {
namespace {

std::string help_for_sizes(const Fingerprint& call) {
    const CollectiveInfo& op = info(call.op);
    if (op.blocks != Blocks::equal) return "exchange the counts first, or let all_gather or all_to_all work them out.";
    if (op.flow == Flow::allreduce) {
        return "if each rank picks its own rows, use all_reduce_indexed; if they should agree, check how each is "
               "seeded.";
    }
    if (op.flow == Flow::gather || op.flow == Flow::allgather) {
        return "counts are per rank, not in all; if lengths may differ, use the v form, or gather or all_gather.";
    }
    return "work the size out from values that all ranks share, or send it first with agree.";
}

}  // namespace

std::string help_for(const Trace& trace, const Finding& finding) {
    const Fingerprint call = finding.call ? trace.fingerprint(finding.call) : Fingerprint{};
    switch (finding.kind) {
        case Kind::op_mismatch:
            return "all ranks must make the same collectives in the same order; look for a branch on the rank or on "
                   "local data.";
        case Kind::count_mismatch:
        case Kind::shape_mismatch:
            if (finding.severity != Severity::error)
                return "elements are combined in memory order; give the array one shape on all ranks.";
            return help_for_sizes(call);
        case Kind::dtype_mismatch: return "use one element type on all ranks; convert before the call.";
        case Kind::root_mismatch: return "all ranks must name the same root, by its rank in this communicator.";
        case Kind::reduce_op_mismatch: return "pass the same operation on all ranks.";
        case Kind::in_place_mismatch:
            return "in a rooted call only the root passes MPI_IN_PLACE; in the others, all ranks or none.";
        case Kind::layout_mismatch:
            return "make the arrays contiguous in one order, or use all_reduce or Grid, which follow strides.";
        case Kind::missing_rank:
            return "every member must make the call; let the ranks agree before one skips it or leaves, as with agree.";
        case Kind::extra_call:
            return call.op == Op::bcast ? "move the call out of the rank-dependent branch; to share a value or a "
                                          "permutation, use agree or shuffle."
                                        : "move the call out of the rank-dependent branch, or make it on a "
                                          "communicator of just those ranks.";
        case Kind::deadlock:
            return "make these calls in one order on all ranks, or make one of them nonblocking and wait later.";
        case Kind::not_member: return "call it only on members, or use a Group, whose calls do nothing on other ranks.";
        case Kind::invalid_argument: return "check the arguments at this line against the call's documentation.";
        case Kind::count_overflow:
            return "use the _c form of the call, or all_reduce, gather and the others, which count in 64 bits.";
        case Kind::op_on_derived_type: return "use all_reduce, which takes any strides and size, or run with --repair.";
        case Kind::buffer_overlap:
            return "pass MPI_IN_PLACE or separate buffers, and wait for a call before reusing its buffers.";
        case Kind::buffer_modified: return "leave the buffer alone until the Wait, or send a copy.";
        case Kind::payload_mismatch:
            return "look for a write to the buffer during the call; replay with --payload full shows whether the "
                   "library is at fault.";
        case Kind::request_leak: return "complete every request with a Wait, or with a Test that succeeds.";
        case Kind::died_in_call:
            return "check that each buffer holds its count; if replay crashes too, the library is at fault, so try "
                   "--repair.";
        case Kind::device_mismatch: return "move the array to the same kind of device on all ranks.";
        case Kind::site_mismatch:
            return "make the calls in a fixed order, for example by sorting the keys that you loop over.";
        case Kind::thread_race:
            return "give each thread a communicator of its own with MPI_Comm_dup, or fix the threads' order.";
        case Kind::possible_deadlock: return "make the calls in one order on all ranks, or make them nonblocking.";
        case Kind::non_finite: return "look at how this rank computed its input; --payload full keeps the values.";
        case Kind::comm_leak:
            return "free each with MPI_Comm_free, or make one and reuse it; MPI libraries run out after a few "
                   "thousand.";
        case Kind::coverage_gap:
            return trace.source.empty()
                       ? "the verdict covers only what was recorded; lockstep doctor says what would go untraced."
                       : "the verdict covers only what the files hold; lockstep run records everything.";
        case Kind::repaired: return "mend this call in the source; without --repair, the fault is back.";
        case Kind::straggler: break;
    }
    return "lockstep stats shows where the time goes; check this rank's share of the work, and its host.";
}

}  // namespace lockstep
