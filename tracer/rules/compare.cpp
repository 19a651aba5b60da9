#include "rules/compare.hpp"

#include <algorithm>

#include "model/back_ends.hpp"
#include "model/hash.hpp"
#include "model/repairs.hpp"
#include "model/text.hpp"
#include "rules/amounts.hpp"
#include "rules/own_arguments.hpp"
#include "rules/poll.hpp"
#include "rules/subjects.hpp"
#include "rules/tensors.hpp"

namespace lockstep {
namespace {

// A member with nothing to say abstains.
using Opinion = std::optional<uint64_t> (*)(const Fingerprint& call);
using Wording = std::string (*)(const Fingerprint& call);

std::optional<Fault> must_agree(const Meeting& meeting, Kind kind, Opinion opinion, Wording wording) {
    Poll poll;
    for (int32_t member = 0; member < meeting.size(); ++member) {
        const Fingerprint* const call = meeting.members[member].call;
        if (const auto value = call ? opinion(*call) : std::nullopt) poll.vote(member, *value);
    }
    return poll.fault(meeting, kind, Severity::error,
                      [&](uint64_t, int32_t member) { return wording(*meeting.members[member].call); });
}

std::optional<Fault> check_operations(const Meeting& meeting) {
    return must_agree(
        meeting, Kind::op_mismatch,
        [](const Fingerprint& call) {
            return call.op == Op::unknown ? std::nullopt : std::optional{operation_key(call)};
        },
        [](const Fingerprint& call) { return "called " + operation_text(call); });
}

std::optional<Fault> check_reduce_ops(const Meeting& meeting) {
    return must_agree(
        meeting, Kind::reduce_op_mismatch,
        [](const Fingerprint& call) -> std::optional<uint64_t> {
            // A Python function may well do what a built-in operation does.
            const bool abstains = call.reduce_op == ReduceOp::none || call.reduce_op == ReduceOp::invalid ||
                                  (call.object && call.reduce_op == ReduceOp::user);
            if (abstains || call.root == root_is_groupmate || call.root == root_is_here) return std::nullopt;
            return static_cast<uint64_t>(call.reduce_op);
        },
        [](const Fingerprint& call) { return "passed the operation " + std::string{reduce_op_name(call.reduce_op)}; });
}

std::optional<Fault> check_in_place(const Meeting& meeting) {
    return must_agree(
        meeting, Kind::in_place_mismatch,
        [](const Fingerprint& call) -> std::optional<uint64_t> {
            const bool binds = back_end_of(call).has_mpi_arguments && !call.object && call.repair.empty();
            if (!binds || info(call.op).in_place != InPlace::all_or_none) return std::nullopt;
            return call.in_place;
        },
        [](const Fingerprint& call) -> std::string {
            return call.in_place ? "passed MPI_IN_PLACE" : "passed two buffers";
        });
}

std::optional<Fault> check_settings(const Meeting& meeting) {
    return must_agree(
        meeting, Kind::invalid_argument,
        [](const Fingerprint& call) {
            return call.settings.empty() ? std::nullopt : std::optional{hash_text(call.settings)};
        },
        [](const Fingerprint& call) { return "passed " + call.settings; });
}

std::optional<Fault> check_padded_dtypes(const Meeting& meeting) {
    return must_agree(
        meeting, Kind::dtype_mismatch,
        [](const Fingerprint& call) {
            return call.primary() ? std::optional{static_cast<uint64_t>(call.primary()->dtype())} : std::nullopt;
        },
        [](const Fingerprint& call) { return "passed " + buffer_text(*call.primary()); });
}

// On an intercommunicator, the root's groupmates say only that it is another of their group (MPI-4.1 6.2.3).
std::optional<Fault> check_roots(const Meeting& meeting) {
    Poll named;
    for (int32_t member = 0; member < meeting.size(); ++member) {
        const Fingerprint* const call = meeting.members[member].call;
        const int32_t root = call ? meeting.seat(member).root_member(call->root) : unknown_rank;
        if (root != unknown_rank) named.vote(member, root);
    }
    if (const Poll::Party* const majority = named.majority(); majority && named.agreed()) {
        const auto root = static_cast<int32_t>(majority->value);
        for (int32_t member = 0; member < meeting.size(); ++member) {
            const Fingerprint* const call = meeting.members[member].call;
            if (!call || call->root != root_is_groupmate || meeting.first_group_size == 0) continue;
            if (member == root || meeting.seat(member).in_first_group() != meeting.seat(root).in_first_group()) {
                return Fault{
                    Kind::root_mismatch,
                    Severity::error,
                    {member},
                    sentence(meeting.rank_text(member) + " passed MPI_PROC_NULL as the root; the others named " +
                             meeting.rank_text(root))};
            }
        }
    }
    return named.fault(meeting, Kind::root_mismatch, Severity::error, [&](uint64_t root, int32_t member) {
        // Between two groups, the same root has other names, and the same name stands for other roots.
        if (meeting.first_group_size > 0)
            return "took " + meeting.rank_text(static_cast<int32_t>(root)) + " for the root";
        return "passed root " + root_text(meeting.members[member].call->root);
    });
}

// One fault per kind, with every rank that has it.
std::vector<Fault> own_faults(const Meeting& meeting) {
    std::vector<Fault> faults;
    for (int32_t member = 0; member < meeting.size(); ++member) {
        const Fingerprint* const call = meeting.members[member].call;
        const std::optional<OwnFault> own = call ? check_own_arguments(*call, meeting.seat(member)) : std::nullopt;
        if (!own) continue;
        const auto same = std::ranges::find(faults, own->kind, &Fault::kind);
        (same == faults.end() ? faults.emplace_back(Fault{.kind = own->kind, .message = own->deed}) : *same)
            .suspects.push_back(member);
    }
    for (Fault& fault : faults) fault.message = sentence(meeting.ranks_text(fault.suspects) + " " + fault.message);
    return faults;
}

std::optional<Fault> check_data(const Meeting& meeting) {
    const auto any_call = [&](auto holds) {
        return std::ranges::any_of(meeting.members,
                                   [&](const Participant& member) { return member.call && holds(*member.call); });
    };
    // A log may only count a call, and the members whose calls it describes can still disagree.
    if (any_call([](const Fingerprint& call) { return call.op == Op::unknown; })) {
        std::vector<Participant> known(meeting.members.begin(), meeting.members.end());
        for (Participant& member : known) {
            if (member.call && member.call->op == Op::unknown) member.call = nullptr;
        }
        return check_data({known, meeting.first_group_size, meeting.cartesian});
    }
    if (any_call([](const Fingerprint& call) { return back_end_of(call).compares_arrays; }))
        return check_whole_arrays(meeting);
    if (any_call([](const Fingerprint& call) {
            return call.object || call.ragged || call.refusal != Refusal::none || info(call.op).family != Family::data;
        })) {
        return std::nullopt;
    }
    if (any_call(pads_short_buffers)) return check_padded_dtypes(meeting);
    std::optional<Fault> amounts = check_amounts(meeting);
    if (amounts && amounts->severity == Severity::error) return amounts;
    if (auto layouts = check_layouts(meeting)) return layouts;
    if (amounts) return amounts;
    if (auto dtypes = check_array_dtypes(meeting)) return dtypes;
    return check_shapes(meeting);
}

}  // namespace

uint64_t operation_key(const Fingerprint& call) {
    const BackEnd& back_end = back_end_of(call);
    const Form form = back_end.has_requests ? call.form : Form::blocking;
    const Flow flow = back_end.one_call_for_any_blocks ? info(call.op).flow : Flow::none;
    return hash_of(flow == Flow::none ? call.op : Op::unknown, flow, form, call.object,
                   call.api == Api::corrected && call.repair.empty());
}

std::string operation_text(const Fingerprint& call) {
    const char* const variety = call.object ? " (object)" : call.api == Api::corrected ? " (corrected)" : "";
    return display_name(call.op, call.form) + variety;
}

std::vector<Fault> compare_calls(const Meeting& meeting) {
    if (auto fault = check_operations(meeting)) return {*fault};
    if (auto fault = check_subjects(meeting)) return {*fault};
    std::vector<Fault> faults = own_faults(meeting);
    const auto add = [&](std::optional<Fault> fault) {
        if (fault) faults.push_back(std::move(*fault));
    };
    add(check_roots(meeting));
    add(check_in_place(meeting));
    // Amounts mean little while the ranks disagree on who sends.
    if (faults.empty()) {
        add(check_data(meeting));
    } else if (faults.size() == 1 && faults.front().kind == Kind::buffer_overlap) {
        // A count or a type that is too large makes a buffer reach into the next, so it comes first.
        std::optional<Fault> cause = check_data(meeting);
        if (cause && cause->severity == Severity::error) faults.insert(faults.begin(), std::move(*cause));
    }
    add(check_reduce_ops(meeting));
    add(check_settings(meeting));
    add(check_devices(meeting));
    std::ranges::stable_sort(faults, {}, &Fault::severity);
    return faults;
}

}  // namespace lockstep
