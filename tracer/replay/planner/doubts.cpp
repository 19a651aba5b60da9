#include "replay/planner/doubts.hpp"

#include <algorithm>

#include "analysis/message_fields.hpp"
#include "rules/compare.hpp"
#include "rules/own_arguments.hpp"

namespace lockstep::replay {
namespace {

constexpr std::string_view different_calls = "these are different calls, and the trace does not show who skipped what";
constexpr std::string_view out_of_reach = "the fault is not in anything that a replay passes to its calls";
constexpr std::string_view in_own_code = "the rank stopped in the program's own code, which replay does not run";

bool is_error(const Fault& fault) { return fault.severity == Severity::error; }

// A count vector gives each pair of ranks an amount of its own, on which the other ranks have no say.
bool suspects_disagree(const Meeting& meeting, const Fault& fault) {
    std::vector<Participant> suspects(meeting.members.begin(), meeting.members.end());
    for (int32_t member = 0; member < meeting.size(); ++member) {
        if (!std::ranges::binary_search(fault.suspects, member)) suspects[member].call = nullptr;
    }
    return fault.suspects.size() > 1 &&
           std::ranges::any_of(compare_calls({suspects, meeting.first_group_size, meeting.cartesian}), is_error);
}

std::string_view doubt_about(const Meeting& meeting, const Fault& fault) {
    const auto call_of = [&](int32_t member) { return meeting.members[member].call; };
    switch (fault.kind) {
        case Kind::layout_mismatch:
        case Kind::op_on_derived_type:
        case Kind::count_overflow: return {};
        case Kind::buffer_overlap:
            return std::ranges::all_of(fault.suspects, [&](int32_t member) { return call_of(member)->aliased; })
                       ? ""
                       : "the trace does not show where the data was meant to lie";
        case Kind::op_mismatch: break;
        default:
            if (traits_of(fault.kind).breaks_order) return different_calls;
    }
    const Fingerprint& call = *call_of(fault.suspects.front());
    const CollectiveInfo& op = info(call.op);
    if (fault.kind != Kind::op_mismatch &&
        (op.family != Family::data || !call.flaw.empty() || call.refusal != Refusal::none)) {
        return out_of_reach;
    }
    const auto callers = meeting.size() - std::ranges::count(meeting.members, nullptr, &Participant::call);
    const auto others = callers - std::ssize(fault.suspects);
    const std::optional<OwnFault> own = check_own_arguments(call, meeting.seat(fault.suspects.front()));
    if (own && own->kind == fault.kind) return others > 0 ? "" : "no rank passed valid arguments to go by";
    const bool of_amounts =
        fault.kind == Kind::count_mismatch || fault.kind == Kind::shape_mismatch || fault.kind == Kind::dtype_mismatch;
    const bool by_pairs = of_amounts && (op.blocks != Blocks::equal || op.between_neighbors());
    const bool is_decided = by_pairs ? others > 0 && !suspects_disagree(meeting, fault) : 2 * others > callers;
    return is_decided ? "" : doubt_of_a_tie;
}

// The calls of a finding's column.
class FindingsColumn {
public:
    FindingsColumn(const Trace& trace, const Analysis& analysis, const Finding& finding)
        : trace_{trace},
          analysis_{analysis},
          finding_{finding},
          comm_{trace.comms[finding.comm]},
          alignment_{analysis.alignments[finding.comm]} {
        for (uint32_t member = 0; member < comm_.members.size(); ++member) {
            const CallRef call = alignment_.call_at(trace, member, finding.column);
            const Member& who = comm_.members[member];
            members_.push_back({call ? &trace.fingerprint(call) : nullptr, who.neighbors.get(), who.world_rank});
            if (call || who.process != no_id) (call ? having_ : lacking_).push_back(member);
        }
    }

    [[nodiscard]] Meeting meeting() const { return {members_, comm_.first_group_size, !comm_.cartesian_dims.empty()}; }
    [[nodiscard]] bool is_valid() const { return std::ranges::none_of(compare_calls(meeting()), is_error); }

    [[nodiscard]] std::string_view doubt_about_arguments() const {
        if (finding_.kind != Kind::layout_mismatch && is_valid()) return out_of_reach;
        if (finding_.kind == Kind::op_mismatch && !went_on_in_step()) {
            return "the trace does not show whether a call was skipped, added or swapped";
        }
        return finding_.kind == Kind::shape_mismatch && differs_only_in_rows(meeting())
                   ? ""
                   : replay::doubt_about(meeting());
    }

    [[nodiscard]] std::string_view doubt_about_stray_call() const {
        const bool is_decided = having_.size() <= lacking_.size() && !any_suspect(lacking_);
        return is_decided ? "" : doubt_of_absence;
    }

    [[nodiscard]] std::string_view doubt_about_skipped_call() const {
        size_t skippers = 0;
        for (const uint32_t member : lacking_) {
            if (!is_suspect(member)) continue;
            ++skippers;
            const bool went_on = alignment_.call_from(trace_, member, finding_.column) ||
                                 analysis_.waits[comm_.members[member].process].finalizing;
            if (!went_on) return "the rank never got as far as the call, and the trace does not show why";
        }
        // A log omits some calls.
        const bool is_decided = skippers <= having_.size() && !any_suspect(having_) && trace_.source.empty();
        return is_decided ? "" : doubt_of_absence;
    }

private:
    [[nodiscard]] bool is_suspect(uint32_t member) const {
        return std::ranges::binary_search(finding_.suspects, comm_.members[member].world_rank);
    }
    [[nodiscard]] bool any_suspect(const std::vector<uint32_t>& members) const {
        return std::ranges::any_of(members, [&](uint32_t member) { return is_suspect(member); });
    }
    // Only later calls show that one call took the place of another.
    [[nodiscard]] bool went_on_in_step() const {
        const auto went_on = [&](uint32_t member) {
            return bool{alignment_.call_from(trace_, member, finding_.column + 1)};
        };
        const auto finalizes = [&](uint32_t member) {
            return analysis_.waits[comm_.members[member].process].finalizing;
        };
        return lacking_.empty() && (std::ranges::all_of(having_, went_on) || std::ranges::all_of(having_, finalizes));
    }

    const Trace& trace_;
    const Analysis& analysis_;
    const Finding& finding_;
    const Comm& comm_;
    const Alignment& alignment_;
    std::vector<Participant> members_;
    std::vector<uint32_t> having_;
    std::vector<uint32_t> lacking_;  // of those with a record
};

bool has_column(const Finding& finding) { return finding.call && finding.comm != no_id && finding.column != no_id; }

// One end must be unusual for its line.
std::string_view doubt_about_message(const Finding& finding) {
    if (finding.kind == Kind::buffer_modified) return {};
    const auto ends = std::ranges::count_if(finding.groups, [](const RankGroup& group) { return bool{group.message}; });
    const auto odd_ends = std::ranges::count_if(finding.groups, [&](const RankGroup& group) {
        return group.message && std::ranges::binary_search(finding.suspects, group.ranks.front());
    });
    return finding.kind == Kind::message_mismatch && ends == 2 && odd_ends == 1 ? "" : doubt_of_messages;
}

// Only the order is wrong if every member has made every call of the cycle, as where a device queues them.
std::string_view doubt_about_order(const Trace& trace, const Analysis& analysis, const Finding& finding) {
    for (const RankGroup& group : finding.groups) {
        if (!group.call) return doubt_of_messages;
        const CallRef whole = trace.parent(group.call) ? trace.parent(group.call) : group.call;
        const CommId comm = trace.context(whole).comm;
        const uint32_t column = comm == no_id ? no_id : analysis.alignments[comm].column_of(trace, whole);
        if (column == no_id || std::ranges::count(analysis.alignments[comm].calls_at(trace, column), CallRef{}) > 0) {
            return "the trace does not show whether a call was skipped, added or swapped";
        }
    }
    return {};
}

bool changed_its_input(const Trace& trace, CallRef call) {
    const CallDetail* const detail = trace.detail(call);
    return detail != nullptr && detail->payload && detail->payload->input_changed;
}

}  // namespace

std::string_view doubt_about(const Meeting& meeting) {
    for (const Fault& fault : compare_calls(meeting)) {
        if (!is_error(fault)) continue;
        if (const std::string_view doubt = doubt_about(meeting, fault); !doubt.empty()) return doubt;
    }
    return {};
}

std::string_view doubt_about(const Trace& trace, const Analysis& analysis, const Finding& finding) {
    if (names_message(finding)) return doubt_about_message(finding);
    if (may_be_the_librarys(trace, analysis, finding)) {
        const Op op = trace.fingerprint(finding.call).op;
        return op == Op::allreduce || op == Op::reduce ? "" : "the call's arguments are valid, and the ranks agree";
    }
    const auto ask_column = [&](std::string_view (FindingsColumn::*question)() const, std::string_view otherwise) {
        return has_column(finding) ? (FindingsColumn{trace, analysis, finding}.*question)() : otherwise;
    };
    // There is no default, so a new kind does not compile until it has its answer here.
    switch (finding.kind) {
        case Kind::op_mismatch:
        case Kind::count_mismatch:
        case Kind::shape_mismatch:
        case Kind::dtype_mismatch:
        case Kind::root_mismatch:
        case Kind::reduce_op_mismatch:
        case Kind::in_place_mismatch:
        case Kind::layout_mismatch:
        case Kind::invalid_argument:
        case Kind::count_overflow:
        case Kind::op_on_derived_type:
        case Kind::buffer_overlap: return ask_column(&FindingsColumn::doubt_about_arguments, out_of_reach);
        case Kind::missing_rank: return ask_column(&FindingsColumn::doubt_about_skipped_call, doubt_of_absence);
        case Kind::extra_call: return ask_column(&FindingsColumn::doubt_about_stray_call, doubt_of_absence);
        case Kind::not_member: return finding.comm != no_id ? "" : "the trace does not show which group was meant";
        case Kind::deadlock:
        case Kind::possible_deadlock: return doubt_about_order(trace, analysis, finding);
        case Kind::request_leak: return {};
        case Kind::buffer_modified: return finding.call && changed_its_input(trace, finding.call) ? "" : out_of_reach;
        case Kind::call_mismatch:
        case Kind::site_mismatch: return different_calls;
        case Kind::rank_failed:
        case Kind::stalled_rank: return in_own_code;
        case Kind::died_in_call:
        case Kind::stuck_call: return "the trace does not show why the job stopped";
        case Kind::message_mismatch: return doubt_of_messages;
        case Kind::coverage_gap: return "the trace lacks some of the calls";
        case Kind::payload_mismatch:
        case Kind::device_mismatch:
        case Kind::thread_race:
        case Kind::non_finite:
        case Kind::comm_leak:
        case Kind::repaired:
        case Kind::straggler:
        case Kind::group_mismatch:
        case Kind::replica_drift: break;
    }
    return out_of_reach;
}

bool may_be_the_librarys(const Trace& trace, const Analysis& analysis, const Finding& finding) {
    constexpr Kind symptoms[] = {Kind::died_in_call, Kind::stuck_call, Kind::payload_mismatch, Kind::invalid_argument};
    return std::ranges::count(symptoms, finding.kind) > 0 && has_column(finding) &&
           info(trace.fingerprint(finding.call).op).family == Family::data &&
           FindingsColumn{trace, analysis, finding}.is_valid();
}

bool differs_only_in_rows(const Meeting& meeting) {
    const Fingerprint* first = nullptr;
    return std::ranges::all_of(meeting.members, [&](const Participant& member) {
        const Fingerprint* const call = member.call;
        if (call == nullptr) return true;
        const Tensor* const array =
            call->op == Op::allreduce && call->primary() ? call->primary()->tensor.get() : nullptr;
        if (array == nullptr || array->shape.empty()) return false;
        if (first == nullptr) first = call;
        return call->reduce_op == first->reduce_op && call->primary()->dtype() == first->primary()->dtype() &&
               std::ranges::equal(std::span{array->shape}.subspan(1),
                                  std::span{first->primary()->tensor->shape}.subspan(1));
    });
}

}  // namespace lockstep::replay
