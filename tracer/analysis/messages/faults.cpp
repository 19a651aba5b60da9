#include "analysis/messages/faults.hpp"

#include <algorithm>

#include "analysis/matching/likeness.hpp"
#include "analysis/strict_run.hpp"
#include "analysis/thresholds.hpp"
#include "model/path.hpp"
#include "rules/message_ends.hpp"

namespace lockstep {
namespace {

using What = MessageFault::What;

std::optional<What> fault_for(Misfit misfit) {
    switch (misfit) {
        case Misfit::other_type: return What::other_type;
        case Misfit::bytes_against_typed: return What::bytes_against_typed;
        case Misfit::too_long: return What::too_long;
        case Misfit::too_short: return What::too_short;
        case Misfit::other_shape: return What::other_shape;
        case Misfit::none: break;
    }
    return std::nullopt;
}

uint64_t amount_of(const Messages& messages, MessageRef ref) {
    const Buffer* const side = messages.context(ref).arguments.primary();
    uint64_t amount = hash_of(messages[ref].count, side && side->type ? side->type->signature.hash : 0);
    for (size_t axis = 0; side && side->tensor && axis < side->tensor->shape.size(); ++axis)
        amount = hash_of(amount, side->tensor->shape[axis]);
    return amount;
}

}  // namespace

MessageKey key_of(const Trace& trace, MessageRef ref) { return {ref.log, trace.messages->number(ref)}; }

MessageRef message_at(const Trace& trace, MessageKey key) {
    if (!trace.messages || key.log >= trace.messages->logs.size()) return {};
    return {key.log, trace.messages->logs[key.log].index_of(key.number)};
}

MessageFaults::MessageFaults(const Trace& trace, const MessagePairs& pairs, std::vector<MessageFault>& faults)
    : trace_{trace}, messages_{*trace.messages}, pairs_{pairs}, faults_{faults} {}

uint64_t MessageFaults::place_of(MessageRef ref) {
    const MessageContext& context = messages_.context(ref);
    const auto [known, added] = places_.try_emplace({context.site, context.stack});
    if (added) known->second = lockstep::place_of(path_of(trace_, context.site, context.stack));
    return hash_of(known->second, context.direction());
}

std::optional<What> MessageFaults::fault_of_pair(MessageRef send, MessageRef receive) {
    const MessageContext& sent = messages_.context(send);
    const std::tuple ends{&sent, messages_[send].count, &messages_.context(receive), messages_[receive].count};
    if (ends != last_fit_) {
        const Misfit misfit =
            compare_ends(messages_.buffer(send), messages_.buffer(receive), back_end_of(sent.arguments));
        if (misfit != Misfit::none) return fault_for(misfit);
        last_fit_ = ends;
    }
    const Payload* const before = messages_.payload(send);
    const Payload* const after = before ? messages_.payload(receive) : nullptr;
    const bool comparable = after && !before->sent.empty() && !after->received.empty() && !before->input_changed &&
                            !sent.arguments.has_padding() && !messages_.context(receive).arguments.has_padding() &&
                            messages_[send].state != MessageState::open;
    return comparable && before->sent != after->received ? std::optional{What::other_data} : std::nullopt;
}

void MessageFaults::examine(MessageRef ref) {
    const MessageContext& context = messages_.context(ref);
    if (!context.arguments.flaw.empty()) return add(What::flaw, ref);
    if (const Payload* const payload = messages_.payload(ref); payload && payload->input_changed)
        add(What::changed_input, ref);
    const MessageRef send = context.direction() == Direction::receive ? pairs_.partner(ref) : MessageRef{};
    if (const std::optional<What> what = send ? fault_of_pair(send, ref) : std::nullopt) return add(*what, send, ref);
    const CallError* const error = messages_.error(ref);
    if (error && (error->error_class == ErrorClass::argument || error->error_class == ErrorClass::comm))
        add(What::refused, ref);
}

// Whether most other messages from its place, on whichever rank, agree on something else.
bool MessageFaults::is_unusual(MessageRef ref, bool by_tag) {
    const auto trait = [&](MessageRef each) { return by_tag ? messages_[each].tag : amount_of(messages_, each); };
    auto& habits = habits_[by_tag ? 1 : 0];
    if (habits.empty()) messages_.for_each([&](MessageRef each) { ++habits[place_of(each)][trait(each)]; });
    const std::unordered_map<uint64_t, int64_t>& counts = habits[place_of(ref)];
    if (counts.size() > threshold::most_habits_of_a_place) return false;
    int64_t all = 0, most = 0;
    for (const auto& [value, count] : counts) {
        all += count;
        if (value != trait(ref)) most = std::max(most, count);
    }
    return 2 * most > all;
}

void MessageFaults::add(What what, MessageRef only) { add(what, std::vector{only}, {only.process()}); }

void MessageFaults::add(What what, MessageRef send, MessageRef receive) {
    const bool odd_send = is_unusual(send, what == What::other_tag);
    const bool odd_receive = is_unusual(receive, what == What::other_tag);
    std::vector<ProcessId> suspects;
    if (odd_send || !odd_receive) suspects.push_back(send.process());
    if (odd_receive || !odd_send) suspects.push_back(receive.process());
    add(what, {send, receive}, suspects);
}

void MessageFaults::add(What what, const std::vector<MessageRef>& messages, const std::vector<ProcessId>& suspects) {
    uint64_t place = hash_of(what, trace_.processes[messages.front().process()].world);
    std::vector<MessageKey> keys;
    for (const MessageRef ref : messages) {
        place = hash_of(place, place_of(ref));
        keys.push_back(key_of(trace_, ref));
    }
    auto fault = std::ranges::find(faults_, place, &MessageFault::place);
    if (fault == faults_.end()) {
        if (faults_.size() == threshold::most_message_faults) return;
        fault = faults_.insert(fault, {what, place, keys});
    } else {
        ++fault->repeats;
        const MessageRef first = fault->messages.empty() ? MessageRef{} : message_at(trace_, fault->messages.front());
        if (!first || messages_[messages.front()].enter_ns < messages_[first].enter_ns) fault->messages = keys;
    }
    for (const ProcessId suspect : suspects) {
        const auto at = std::ranges::lower_bound(fault->suspects, suspect);
        if (at == fault->suspects.end() || *at != suspect) fault->suspects.insert(at, suspect);
    }
}

void MessageFaults::look_for_buffering() {
    if (std::ranges::count(faults_, What::needs_buffering, &MessageFault::what) > 0) return;
    MessageFault fault{What::needs_buffering};
    for (const Hold& hold : cycle_with_messages(trace_, pairs_)) {
        fault.suspects.push_back(hold.process());
        if (fault.messages.size() + fault.calls.size() >= threshold::most_awaited &&
            (hold.call || !fault.messages.empty()))
            continue;
        if (hold.message) {
            fault.messages.push_back(key_of(trace_, hold.message));
            fault.messages.push_back(key_of(trace_, pairs_.partner(hold.message)));
        } else {
            fault.calls.push_back({hold.call.process, trace_.processes[hold.call.process].number_of(hold.call.index)});
        }
    }
    std::ranges::sort(fault.suspects);
    // A cycle of collectives alone is check_crossed_order's.
    if (!fault.messages.empty()) faults_.push_back(std::move(fault));
}

}  // namespace lockstep
