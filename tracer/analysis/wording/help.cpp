#include "analysis/wording/help.hpp"

namespace lockstep {
namespace {

std::string_view help_for_sizes(const Finding& finding, const CollectiveInfo& op) {
    if (finding.severity != Severity::error)
        return "elements are combined in memory order; give the array one shape on all ranks.";
    if (op.blocks != Blocks::equal) return "exchange the counts first, or let all_gather or all_to_all work them out.";
    if (op.flow == Flow::allreduce) {
        return "if each rank picks its own rows, use all_reduce_indexed; if they should agree, check how each is "
               "seeded.";
    }
    if (op.flow == Flow::gather || op.flow == Flow::allgather) {
        return "counts are per rank, not in all; if lengths may differ, use the v form, or gather or all_gather.";
    }
    return info(finding.kind).help;
}

}  // namespace

std::string_view help_for(const Trace& trace, const Finding& finding) {
    const Op op = finding.call ? trace.fingerprint(finding.call).op : Op::barrier;
    if (finding.kind == Kind::count_mismatch || finding.kind == Kind::shape_mismatch)
        return help_for_sizes(finding, info(op));
    if (finding.kind == Kind::extra_call && op == Op::bcast) {
        return "move the call out of the rank-dependent branch; to share a value or a permutation, use agree or "
               "shuffle.";
    }
    if (finding.kind == Kind::coverage_gap && !trace.source.empty())
        return "the verdict covers only what the files hold; lockstep run records everything.";
    return info(finding.kind).help;
}

}  // namespace lockstep
