#include <algorithm>

#include "model/hash.hpp"
#include "replay/planner/doubts.hpp"
#include "replay/planner/draft.hpp"
#include "replay/planner/majority.hpp"
#include "rules/compare.hpp"
#include "rules/message_ends.hpp"

namespace lockstep::replay {
namespace {

// What follows from the members' arguments alone, and so holds for every round of a loop.
struct Verdict {
    std::optional<Kind> fault;
    bool by_index = false;
    bool sizes_are_for_show = false;
    std::vector<uint32_t> right;
    std::string_view doubt;
};

Verdict judge_arguments(Draft& draft, const Collective& collective) {
    const PlannedComm& comm = draft.plan.comms[collective.comm];
    Verdict verdict;
    std::vector<const Fingerprint*> calls;
    std::vector<Participant> members;
    for (int32_t member = 0; member < comm.size(); ++member) {
        const Call& call = collective.calls[member];
        calls.push_back(call.happens() ? &draft.plan.arguments[call.passed] : nullptr);
        members.push_back({calls.back(), comm.seat(member).neighbors, draft.plan.world_ranks[call.rank]});
        verdict.right.push_back(call.passed);
        if (call.happens() && (calls.back()->object || calls.back()->ragged)) verdict.sizes_are_for_show = true;
    }
    const auto absent = std::ranges::count(calls, nullptr);
    if (absent == comm.size() || collective.stray) return verdict;

    const Meeting meeting{members, comm.first_group_size, !comm.dims.empty()};
    std::vector<bool> is_suspect(comm.size());
    for (const Fault& fault : compare_calls(meeting)) {
        if (fault.kind == Kind::layout_mismatch) verdict.by_index = true;
        if (!verdict.fault && (fault.severity == Severity::error || verdict.by_index)) verdict.fault = fault.kind;
        if (fault.severity != Severity::error) continue;
        for (const int32_t member : fault.suspects) is_suspect[member] = true;
    }
    if (!verdict.fault && absent == 0 && !verdict.sizes_are_for_show) return verdict;
    RightArguments right = majority_arguments(comm, calls, is_suspect);
    if (verdict.fault) {
        verdict.doubt = doubt_about(meeting);
        if (verdict.doubt.empty() && right.has_tied_amounts && !verdict.sizes_are_for_show)
            verdict.doubt = doubt_of_a_tie;
    }
    for (int32_t member = 0; member < comm.size(); ++member) {
        verdict.right[member] = draft.intern(std::move(right.by_member[member]));
    }
    return verdict;
}

// Gives ranks without a record the overflowed count too. They would have passed it, and the true count may not fit in
// this machine's memory.
void share_wrapped_count(const Plan& plan, Collective& collective) {
    const auto recorded =
        std::ranges::find_if(collective.calls, [](const Call& call) { return call.happens() && !call.unrecorded; });
    const CollectiveInfo& op = info(plan.arguments[recorded->passed].op);
    const bool same_everywhere = op.blocks == Blocks::equal && (!op.rooted() || op.flow == Flow::broadcast);
    for (Call& call : collective.calls) {
        if (call.unrecorded && same_everywhere) call.passed = recorded->passed;
    }
}

std::optional<Kind> fault_of_callers(const Plan& plan, const Collective& collective) {
    const auto any = [&](auto predicate) { return std::ranges::any_of(collective.calls, predicate); };
    if (collective.calls.size() > plan.comms[collective.comm].ranks.size()) return Kind::not_member;
    if (collective.stray) return Kind::extra_call;
    // Freeing is local in practice, so a rank that does not free harms nobody.
    const Fingerprint* const call = plan.any_arguments(collective);
    const bool awaited = call != nullptr && call->op != Op::comm_free;
    if (awaited && any([](const Call& each) { return !each.happens(); })) return Kind::missing_rank;
    if (any([](const Call& each) { return each.changes_input; })) return Kind::buffer_modified;
    if (any([](const Call& each) { return each.never_waits; })) return Kind::request_leak;
    return std::nullopt;
}

Misfit misfit_of(const Plan& plan, const Call& send, const Call& receive) {
    const Fingerprint& sent = plan.arguments[send.passed];
    const Misfit misfit = compare_ends(*sent.send, *plan.arguments[receive.passed].send, back_end_of(sent));
    const bool is_tolerated =
        misfit == Misfit::bytes_against_typed || (misfit == Misfit::other_shape && back_end_of(sent).has_mpi_arguments);
    return is_tolerated ? Misfit::none : misfit;
}

// A receive should get what was sent. It keeps a fault that only its finding shows, such as its place in a deadlock.
void judge_message(const Plan& plan, Collective& message) {
    Call& send = message.calls[sending_end];
    Call& receive = message.calls[receiving_end];
    for (Call& end : message.calls) end.right = end.passed;
    if (message.fault == Kind::message_mismatch) message.fault.reset();
    const bool is_whole = send.happens() && receive.happens();
    const bool misfits = is_whole && misfit_of(plan, send, receive) != Misfit::none;
    if (misfits) receive.right = send.passed;
    const auto has_negative_count = [&](const Call& end) {
        return end.happens() && plan.arguments[end.passed].send->count < 0;
    };
    if (std::ranges::any_of(message.calls, has_negative_count)) {
        message.fault = Kind::invalid_argument;
    } else if (is_whole ? misfits || send.envelope.tag != receive.envelope.tag : !message.fault) {
        message.fault = Kind::message_mismatch;
    } else if (send.changes_input) {
        message.fault = Kind::buffer_modified;
    }
    if (!send.happens() && !receive.happens()) message.fault.reset();
}

}  // namespace

void judge(Draft& draft) {
    std::unordered_map<uint64_t, Verdict> verdicts;
    std::vector<bool> stands_in(draft.plan.ranks());
    for (uint32_t id = 0; id < draft.plan.collectives.size(); ++id) {
        Collective& collective = draft.plan.collectives[id];
        if (collective.is_message) {
            judge_message(draft.plan, collective);
            continue;
        }
        uint64_t key = hash_of(collective.comm, collective.stray);
        for (const Call& call : collective.calls) key = hash_of(key, call.passed);
        if (!verdicts.contains(key)) verdicts.emplace(key, judge_arguments(draft, collective));
        const Verdict& verdict = verdicts.at(key);

        for (size_t member = 0; member < verdict.right.size(); ++member) {
            Call& call = collective.calls[member];
            call.right = verdict.right[member];
            if (call.unrecorded) stands_in[call.rank] = true;
            if (call.unrecorded || (call.happens() && verdict.sizes_are_for_show && !verdict.fault)) {
                call.passed = call.right;
            }
        }
        if (verdict.sizes_are_for_show) {
            draft.note("Objects and ragged arrays were replayed as plain data of one size.");
        }
        if (verdict.fault == Kind::count_overflow) share_wrapped_count(draft.plan, collective);
        if (!verdict.doubt.empty()) draft.doubts[id] = verdict.doubt;
        collective.by_index = verdict.by_index;
        collective.fault = verdict.fault ? verdict.fault : fault_of_callers(draft.plan, collective);
    }

    std::vector<int32_t> stand_ins;
    for (int32_t rank = 0; rank < draft.plan.ranks(); ++rank) {
        if (stands_in[rank]) stand_ins.push_back(rank);
    }
    if (stand_ins.empty()) return;
    draft.ranks_to_reorder.insert(draft.ranks_to_reorder.end(), stand_ins.begin(), stand_ins.end());
    draft.note("The trace lacks some calls of " + draft.ranks_text(stand_ins) +
               "; they were made to match the others'.");
}

}  // namespace lockstep::replay
