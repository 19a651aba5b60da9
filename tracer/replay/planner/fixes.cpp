#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "model/error.hpp"
#include "model/text.hpp"
#include "replay/planner/arguments.hpp"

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
    std::vector<Fingerprint> calls;
    std::vector<int64_t> longest;
    for (const Call& member : members) {
        const Fingerprint& call = draft.plan.arguments[member.passed];
        const Fingerprint& right = draft.plan.arguments[member.right];
        const Tensor* const array = call.op == Op::allreduce && call.send ? call.send->tensor.get() : nullptr;
        if (array == nullptr || array->shape.empty() || array->elements() != call.send->count) return false;
        if (!call.send->type || call.send->type->identity != right.send->type->identity) return false;
        if (longest.empty()) longest = array->shape;
        if (!std::ranges::equal(std::span{longest}.subspan(1), std::span{array->shape}.subspan(1))) return false;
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

void use_majority(Draft& draft, Collective& collective, const std::string& name) {
    std::vector<int32_t> joined;
    std::vector<int32_t> changed;
    std::string example;
    for (Call& call : members_of(draft.plan, collective)) {
        if (call.passed == call.right) continue;
        const Fingerprint& right = draft.plan.arguments[call.right];
        if (call.happens() && changed.empty()) {
            example = display_name(right.op, right.form) + " " + arguments_text(collective, right);
        }
        (call.happens() ? changed : joined).push_back(call.rank);
        call.passed = call.right;
    }
    if (example.ends_with(' ')) example.pop_back();
    if (!joined.empty()) {
        draft.change(fmt::format("Added {} on {}, with the majority's arguments.", name, draft.ranks_text(joined)));
    }
    if (changed.size() == collective.calls.size()) {
        draft.change(fmt::format("Gave {} valid arguments: {}.", name, example));
    } else if (!changed.empty()) {
        draft.change(
            fmt::format("Gave {} the majority's arguments in {}: {}.", draft.ranks_text(changed), name, example));
    }
    if (collective.by_index) draft.change(fmt::format("Put the arrays of {} in C order.", name));
    collective.by_index = false;
}

void fix_requests(Draft& draft, Collective& collective, const std::string& name) {
    for (Call& call : collective.calls) {
        if (call.changes_input) draft.change(fmt::format("Left the input of {} alone until it completed.", name));
        if (call.never_waits) draft.change(fmt::format("Added a Wait for {}.", name));
        call.changes_input = call.never_waits = false;
    }
}

void fix(Draft& draft, Collective& collective, Kind fault, const Request& request) {
    const Plan& plan = draft.plan;
    const std::string name = plan.name_of(collective);
    const std::vector<int32_t> outsiders =
        drop_calls(std::span{collective.calls}.subspan(plan.comms[collective.comm].ranks.size()));
    if (!outsiders.empty()) {
        draft.change(fmt::format("On {}, left out {}: with a Group, a call from outside does nothing.",
                                 draft.ranks_text(outsiders), name));
    }
    if (collective.stray) {
        const std::vector<int32_t> ranks = drop_calls(collective.calls);
        if (!ranks.empty()) draft.change(fmt::format("Dropped the stray {} of {}.", name, draft.ranks_text(ranks)));
        return;
    }
    if (plan.any_arguments(collective) == nullptr) return;
    fix_requests(draft, collective, name);
    if (fault == Kind::count_overflow) shorten_if_too_large(draft, collective, request);

    const bool correctable = all_have_corrected_form(plan, collective);
    if (correctable && fault == Kind::shape_mismatch && reduce_by_rows(draft, collective)) {
        draft.change(
            fmt::format("Ran {} through the corrected all_reduce_indexed, with each rank's own number of rows.", name));
        draft.note("The trace does not hold the rows' indices, so each rank lists the first ones.");
    } else if (correctable &&
               (fault == Kind::layout_mismatch || fault == Kind::op_on_derived_type || fault == Kind::count_overflow)) {
        draft.change(fmt::format("Ran {} through the corrected {}.", name, correct(draft, collective)));
    } else {
        use_majority(draft, collective, name);
    }
}

// The trace shows a fix only where a finding blames one end, which then gets what the other has.
void fix_message(Draft& draft, uint32_t id) {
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
    } else if (message.focus) {
        throw Error{
            "the trace does not show what these sends and receives were meant to be, so there is no fix to try; it "
            "lies in the program, as the finding's help says"};
    } else {
        return draft.note(
            "The trace does not show what some faulty sends and receives were meant to be, so their fix lies in the "
            "program.");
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

void apply_fixes(Draft& draft, const Request& request) {
    Plan& plan = draft.plan;
    if (plan.finding == Kind::call_mismatch) {
        throw Error{
            "these are different calls, and the trace does not show who skipped what, so there is no fix to try"};
    }
    plan.fixed = true;
    bool all_valid = plan.finding != Kind::possible_deadlock;
    for (uint32_t id = 0; id < plan.collectives.size(); ++id) {
        Collective& collective = plan.collectives[id];
        if (!collective.fault) continue;
        all_valid = false;
        collective.is_message ? fix_message(draft, id) : fix(draft, collective, *collective.fault, request);
    }
    if (all_valid) correct_valid_calls(draft);
    const bool has_calls = !std::ranges::all_of(plan.collectives, &Collective::is_message);
    if (plan.finding == Kind::deadlock && has_calls) draft.change("All ranks make their calls in one order.");
    draft.ranks_to_reorder.resize(plan.ranks());
    std::iota(draft.ranks_to_reorder.begin(), draft.ranks_to_reorder.end(), 0);
}

}  // namespace lockstep::replay
