#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "model/error.hpp"
#include "model/text.hpp"
#include "replay/planner/arguments.hpp"
#include "replay/planner/doubts.hpp"

namespace lockstep::replay {
namespace {

constexpr int64_t shortened_elements = 1 << 20;

std::span<Call> members_of(const Plan& plan, Collective& collective) {
    return std::span{collective.calls}.first(plan.comms[collective.comm].ranks.size());
}

void pass(Draft& draft, Call& call, Fingerprint arguments) {
    call.passed = call.right = draft.intern(std::move(arguments));
}

void give_array(Buffer& buffer, std::vector<int64_t> shape) {
    const Tensor array{.shape = std::move(shape), .raw_memory = true};
    buffer.count = array.elements();
    buffer.tensor = std::make_shared<const Tensor>(array);
}

std::vector<int32_t> drop_calls(std::span<Call> calls) {
    std::vector<int32_t> ranks;
    for (Call& call : calls) {
        if (call.happens()) ranks.push_back(call.rank);
        call.passed = call.right = no_id;
    }
    return ranks;
}

bool all_have_corrected_form(const Plan& plan, Collective& collective) {
    // Shrinking may have left the communicator without a member.
    if (plan.any_arguments(collective) == nullptr) return false;
    const Seat seat = plan.comms[collective.comm].seat(0);
    return std::ranges::all_of(members_of(plan, collective), [&](const Call& call) {
        return call.happens() && call.right != no_id &&
               plan.arguments[call.passed].op == plan.arguments[call.right].op &&
               has_corrected_form(plan.arguments[call.right], seat);
    });
}

// Fixes an Allreduce whose arrays differ only in their number of rows, by reducing each row over the ranks that have
// it. False if the call is not of that kind.
bool reduce_by_rows(Draft& draft, Collective& collective) {
    const std::span<Call> members = members_of(draft.plan, collective);
    std::vector<Participant> meeting;
    for (const Call& member : members) meeting.push_back({&draft.plan.arguments[member.passed]});
    if (!differs_only_in_rows({meeting})) return false;
    std::vector<Fingerprint> calls;
    std::vector<int64_t> longest;
    for (const Call& member : members) {
        const Fingerprint& call = draft.plan.arguments[member.passed];
        const Fingerprint& right = draft.plan.arguments[member.right];
        const Tensor* const array = call.send ? call.send->tensor.get() : nullptr;
        if (array == nullptr || array->elements() != call.send->count) return false;
        if (!call.send->type || call.send->type->identity != right.send->type->identity) return false;
        if (longest.empty()) longest = array->shape;
        longest[0] = std::max(longest[0], array->shape[0]);
        calls.push_back({.op = Op::allreduce,
                         .api = Api::corrected,
                         .reduce_op = right.reduce_op,
                         .ragged = true,
                         .send = call.send});
    }
    for (size_t member = 0; member < members.size(); ++member) {
        Fingerprint& call = calls[member];
        give_array(*call.send, call.send->tensor->shape);
        call.recv = call.send;
        give_array(*call.recv, longest);
        pass(draft, members[member], std::move(call));
    }
    return true;
}

// Returns the name of the corrected collective.
std::string correct(Draft& draft, Collective& collective) {
    const std::span<Call> members = members_of(draft.plan, collective);
    std::vector<Fingerprint> calls;
    bool shapes_agree = true;
    for (const Call& member : members) {
        // The rank's own datatype says where its elements lie, and the corrected collectives take them from there.
        Fingerprint call = draft.plan.arguments[member.right];
        const Fingerprint& passed = draft.plan.arguments[member.passed];
        for (const Side side : {Side::send, Side::recv}) {
            std::optional<Buffer>& right = buffer_of(call, side);
            const std::optional<Buffer>& own = buffer_of(passed, side);
            if (right && own && own->type &&
                own->type->signature.times(own->count) == right->type->signature.times(right->count)) {
                right = own;
            }
            if (right && !collective.by_index) right->tensor = nullptr;
        }
        const Fingerprint& corrected = calls.emplace_back(corrected_form(std::move(call)));
        for (const std::optional<Buffer>& buffer : {corrected.send, corrected.recv}) {
            shapes_agree = shapes_agree && (!buffer || buffer->tensor->shape == calls[0].send->tensor->shape);
        }
    }
    for (size_t member = 0; member < members.size(); ++member) {
        for (const Side side : {Side::send, Side::recv}) {
            std::optional<Buffer>& buffer = buffer_of(calls[member], side);
            if (buffer && !shapes_agree) give_array(*buffer, {buffer->count});
        }
        pass(draft, members[member], calls[member]);
    }
    return calls[0].op == Op::bcast ? "broadcast" : calls[0].op == Op::reduce ? "reduce" : "all_reduce";
}

// Shortens the arrays if they would not fit in memory, as is likely for a count that overflowed 32 bits.
void shorten_if_too_large(Draft& draft, Collective& collective, const Request& request) {
    const std::span<Call> members = members_of(draft.plan, collective);
    const Buffer* const whole = draft.plan.arguments[members[0].right].primary();
    const int64_t bytes = whole != nullptr ? whole->bytes().value_or(0) : 0;
    if (whole == nullptr || whole->blocks || whole->count <= shortened_elements) return;
    if (fits_in_memory(bytes, static_cast<int32_t>(members.size()), request)) return;
    draft.note(
        fmt::format("The {} elements of {} ({} on each rank) do not fit in memory, so the fix ran on the first {}.",
                    whole->count, draft.plan.name_of(collective), bytes_text(bytes), shortened_elements));
    for (Call& member : members) {
        Fingerprint call = draft.plan.arguments[member.right];
        for (const Side side : {Side::send, Side::recv}) {
            if (std::optional<Buffer>& buffer = buffer_of(call, side)) give_array(*buffer, {shortened_elements});
        }
        pass(draft, member, std::move(call));
    }
}

// Some members must change, and the others show how.
std::string_view arguments_of_others(const Plan& plan, const Collective& collective, size_t changed) {
    const Fingerprint& call = *plan.any_arguments(collective);
    const bool by_pairs = info(call.op).blocks != Blocks::equal || info(call.op).between_neighbors();
    const bool are_most = 2 * changed < plan.comms[collective.comm].ranks.size();
    return are_most && !by_pairs ? "the majority's arguments" : "arguments that match the others'";
}

void use_right_arguments(Draft& draft, Collective& collective, const std::string& name) {
    std::vector<int32_t> changed;
    std::string example;
    for (Call& call : members_of(draft.plan, collective)) {
        if (call.passed == call.right) continue;
        const Fingerprint& right = draft.plan.arguments[call.right];
        if (changed.empty()) example = display_name(right.op, right.form) + " " + arguments_text(collective, right);
        changed.push_back(call.rank);
        call.passed = call.right;
    }
    if (example.ends_with(' ')) example.pop_back();
    const bool of_their_own = collective.fault == Kind::buffer_overlap || collective.fault == Kind::count_overflow ||
                              collective.fault == Kind::op_on_derived_type;
    if (!changed.empty()) {
        draft.change(
            fmt::format("Gave {} {} in {}: {}.", draft.ranks_text(changed),
                        of_their_own ? "valid arguments" : arguments_of_others(draft.plan, collective, changed.size()),
                        name, example));
    }
    if (collective.by_index) draft.change(fmt::format("Put the arrays of {} in C order.", name));
    collective.by_index = false;
}

// The members that make a call, or those that do not.
std::vector<int32_t> ranks_that(bool make_it, const Plan& plan, Collective& collective) {
    std::vector<int32_t> ranks;
    for (const Call& call : members_of(plan, collective)) {
        if (call.happens() == make_it) ranks.push_back(call.rank);
    }
    return ranks;
}

std::vector<int32_t> world_ranks_of(const Plan& plan, std::vector<int32_t> ranks) {
    for (int32_t& rank : ranks) rank = plan.world_ranks[rank];
    return ranks;
}

void drop_stray_call(Draft& draft, Collective& collective, const Grounds& grounds, const std::string& name) {
    const std::vector<int32_t> callers = world_ranks_of(draft.plan, ranks_that(true, draft.plan, collective));
    if (callers.empty()) return;
    if (2 * callers.size() >= members_of(draft.plan, collective).size() && !grounds.blame(Kind::extra_call, callers)) {
        throw Error{grounds.refusal(doubt_of_absence, callers.front())};
    }
    draft.change(fmt::format("Dropped the stray {} of {}.", name, draft.ranks_text(drop_calls(collective.calls))));
}

// A rank gets a call that it never made only if a finding says that it skipped it, or to try a fix of the others'
// arguments. Otherwise the job stopped before the rank came, and so does the replay. False in that case.
bool settle_absence(Draft& draft, Collective& collective, const Grounds& grounds, const std::string& name) {
    const Plan& plan = draft.plan;
    const std::vector<int32_t> absent = ranks_that(false, plan, collective);
    if (absent.empty()) return true;
    const std::span<Call> members = members_of(plan, collective);
    if (grounds.blame(Kind::missing_rank, world_ranks_of(plan, absent)) &&
        (draft.shrunk || 2 * absent.size() <= members.size())) {
        draft.change(fmt::format("Added {} on {}, with {}.", name, draft.ranks_text(absent),
                                 arguments_of_others(plan, collective, absent.size())));
    } else if (collective.fault != Kind::missing_rank) {
        draft.note(fmt::format("The job stopped before {} got to {}; a matching call stands in there.",
                               draft.ranks_text(absent), name));
    } else {
        draft.note("Calls that only some ranks had got to when the job stopped were left out.");
        drop_calls(members);
        collective.fault.reset();
        return false;
    }
    for (Call& call : members) {
        if (!call.happens()) call.passed = call.right;
    }
    return true;
}

void fix_requests(Draft& draft, Collective& collective, const std::string& name) {
    for (Call& call : collective.calls) {
        if (call.changes_input) draft.change(fmt::format("Left the input of {} alone until it completed.", name));
        if (call.never_waits) draft.change(fmt::format("Added a Wait for {}.", name));
        call.changes_input = call.never_waits = false;
    }
}

void fix(Draft& draft, uint32_t id, const Grounds& grounds, const Request& request) {
    const Plan& plan = draft.plan;
    Collective& collective = draft.plan.collectives[id];
    const std::optional<Kind> fault = collective.fault;
    const std::string name = plan.name_of(collective);
    const std::vector<int32_t> outsiders =
        drop_calls(std::span{collective.calls}.subspan(plan.comms[collective.comm].ranks.size()));
    if (!outsiders.empty()) {
        draft.change(fmt::format("On {}, left out {}: with a Group, a call from outside does nothing.",
                                 draft.ranks_text(outsiders), name));
    }
    if (collective.stray) return drop_stray_call(draft, collective, grounds, name);
    if (plan.any_arguments(collective) == nullptr || !settle_absence(draft, collective, grounds, name)) return;
    fix_requests(draft, collective, name);
    if (fault == Kind::count_overflow) shorten_if_too_large(draft, collective, request);

    const bool correctable = all_have_corrected_form(plan, collective);
    if (correctable && fault == Kind::shape_mismatch && reduce_by_rows(draft, collective)) {
        draft.change(
            fmt::format("Ran {} through the corrected all_reduce_indexed, with each rank's own number of rows.", name));
        draft.note("The trace does not hold the rows' indices, so each rank lists the first ones.");
    } else if (const auto doubt = draft.doubts.find(id); doubt != draft.doubts.end()) {
        if (draft.shrunk && doubt->second == doubt_of_a_tie) {
            throw Error{"too few ranks are left to show which of them are right; keep more with --ranks"};
        }
        throw Error{grounds.refusal(doubt->second, plan.world_ranks[collective.calls.front().rank])};
    } else if (correctable &&
               (fault == Kind::layout_mismatch || fault == Kind::op_on_derived_type || fault == Kind::count_overflow)) {
        draft.change(fmt::format("Ran {} through the corrected {}.", name, correct(draft, collective)));
    } else {
        use_right_arguments(draft, collective, name);
    }
}

// The trace shows a fix only where a finding blames one end, which then gets what the other has.
void fix_message(Draft& draft, uint32_t id, const Grounds& grounds) {
    Plan& plan = draft.plan;
    Collective& message = plan.collectives[id];
    const auto odd = draft.odd_ends.find(id);
    const bool is_whole = std::ranges::all_of(message.calls, &Call::happens);
    if (message.fault == Kind::buffer_modified) {
        fix_requests(draft, message, plan.name_of(message));
    } else if (message.fault == Kind::message_mismatch && is_whole && odd != draft.odd_ends.end()) {
        Call& end = message.calls[odd->second];
        Call& other = message.calls[odd->second == sending_end ? receiving_end : sending_end];
        std::string given = fmt::format("tag {}", other.envelope.tag.value_or(0));
        if (end.envelope.tag == other.envelope.tag) {
            end.passed = other.passed;
            given = arguments_text(message, plan.arguments[other.passed]);
        }
        end.envelope.tag = other.envelope.tag;
        for (Call& each : message.calls) each.right = each.passed;
        draft.change(fmt::format("Gave the {} of {} what its partner on {} has: {}.",
                                 odd->second == sending_end ? "send" : "receive", draft.ranks_text({&end.rank, 1}),
                                 draft.ranks_text({&other.rank, 1}), given));
    } else {
        throw Error{grounds.refusal(doubt_of_messages, plan.world_ranks[message.calls.front().rank])};
    }
    message.fault.reset();
}

// Where the calls are all valid, only the library can be at fault, and the corrected collectives avoid its known bugs.
void correct_valid_calls(Draft& draft) {
    int64_t corrected = 0;
    for (Collective& collective : draft.plan.collectives) {
        if (collective.is_message || !all_have_corrected_form(draft.plan, collective)) continue;
        const Fingerprint& call = *draft.plan.any_arguments(collective);
        if (call.op == Op::bcast || call.form != Form::blocking) continue;
        correct(draft, collective);
        ++corrected;
    }
    draft.change(corrected == 0
                     ? "The calls are valid, and there was nothing to fix."
                     : fmt::format("The calls are valid. Ran {} through the corrected collectives.",
                                   corrected == 1 ? "the reduction" : fmt::format("{} reductions", corrected)));
}

}  // namespace

void apply_fixes(Draft& draft, const Grounds& grounds, const Request& request) {
    Plan& plan = draft.plan;
    plan.fixed = true;
    bool has_fixes = grounds.blame(Kind::deadlock, {}) || grounds.blame(Kind::possible_deadlock, {});
    if (has_fixes) draft.change("All ranks make their calls in one order.");
    std::optional<int32_t> first_absent;
    for (uint32_t id = 0; id < plan.collectives.size(); ++id) {
        Collective& collective = plan.collectives[id];
        if (!collective.fault) continue;
        if (collective.fault == Kind::missing_rank && !first_absent)
            first_absent = ranks_that(false, plan, collective).front();
        collective.is_message ? fix_message(draft, id, grounds) : fix(draft, id, grounds, request);
        has_fixes = has_fixes || collective.is_message || collective.fault;
    }
    if (!has_fixes && first_absent) throw Error{grounds.refusal(doubt_of_absence, plan.world_ranks[*first_absent])};
    if (!has_fixes) correct_valid_calls(draft);
    plan.refusal_unless_library_fails = grounds.unless_the_library_fails(has_fixes);
    for (const Finding* const finding : grounds.remaining()) {
        draft.note(fmt::format("Finding {} ({}) remains; its fix lies in the program.", finding->id, finding->title));
    }
    draft.ranks_to_reorder.resize(plan.ranks());
    std::iota(draft.ranks_to_reorder.begin(), draft.ranks_to_reorder.end(), 0);
}

void confirm_fix(const Plan& fixed, const Result& before) {
    if (before.cause != Cause::library && !fixed.refusal_unless_library_fails.empty()) {
        throw Error{fixed.refusal_unless_library_fails};
    }
}

}  // namespace lockstep::replay
