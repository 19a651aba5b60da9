#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "replay/planner/doubts.hpp"
#include "replay/planner/draft.hpp"

namespace lockstep::replay {
namespace {

// Whether the replayed constructor is sure to give the communicators that the trace shows.
bool gives_recorded_comms(const Plan& plan, const Collective& constructor) {
    return std::ranges::all_of(constructor.calls, [&](const Call& call) {
        if (!call.happens() || call.unrecorded || !call.origin) return false;
        if (call.made == no_id) return true;
        // MPI was free to renumber the ranks of a new topology, and the replay does not let it.
        const std::vector<int32_t>& parent = plan.comms[constructor.comm].ranks;
        const std::vector<int32_t>& child = plan.comms[call.made].ranks;
        const Op op = plan.arguments[call.passed].op;
        const bool keeps_order =
            op == Op::cart_create || op == Op::graph_create || op == Op::dist_graph_create_adjacent;
        return !keeps_order ||
               (child.size() <= parent.size() && std::equal(child.begin(), child.end(), parent.begin()));
    });
}

void choose_sources(Plan& plan) {
    std::vector<bool> used(plan.comms.size());
    for (const Collective& collective : plan.collectives) {
        const Fingerprint* const call = plan.any_arguments(collective);
        if (call == nullptr) continue;
        used[collective.comm] = true;
        if (info(call->op).family != Family::constructor || collective.fault) continue;
        if (!gives_recorded_comms(plan, collective)) continue;
        for (const Call& part : collective.calls) {
            if (part.made != no_id) plan.comms[part.made].source = Source::constructor;
        }
    }
    std::vector<int32_t> everyone(plan.ranks());
    std::iota(everyone.begin(), everyone.end(), 0);
    for (size_t id = 0; id < plan.comms.size(); ++id) {
        PlannedComm& comm = plan.comms[id];
        if (comm.source == Source::world && comm.ranks != everyone) comm.source = Source::set_up;
        if (comm.source == Source::set_up && !used[id]) comm.source = Source::unused;
    }
}

}  // namespace

PlanPtr make_plan(const Trace& trace, const Analysis& analysis, const Request& request, const DataReader& read_data) {
    const Scope scope = select_calls(trace, analysis, request);
    std::optional<Grounds> grounds;
    if (request.fixed) grounds.emplace(trace, analysis, scope, request);
    Draft draft = extract(trace, analysis, scope, request);
    apply_edits(draft, request.edits, scope);
    align_starts_with_requests(draft);
    shrink(draft, scope, request);
    judge(draft);
    if (grounds) {
        apply_fixes(draft, *grounds, request);
    } else if (std::ranges::any_of(draft.doubts, [](const auto& entry) { return entry.second == doubt_of_a_tie; })) {
        draft.note(
            "Nothing shows which of the ranks that disagree are right, so the expected values are those of one side.");
    }
    align_starts_with_requests(draft);
    settle_order(draft);
    settle_waits(draft);
    choose_sources(draft.plan);
    check_memory(draft.plan, request);
    attach_data(draft, trace, request, read_data);
    for (const Finding* const finding : scope.findings) {
        if (finding->values) draft.note(fmt::format("Finding {}: {}", finding->id, finding->message));
    }
    return std::make_shared<const Plan>(std::move(draft.plan));
}

}  // namespace lockstep::replay
