#include "store/message_loader.hpp"

#include <algorithm>
#include <array>

namespace lockstep::store {

void MessageLoader::load(const MessageSet& selected, const std::function<int64_t(ProcessId, int64_t)>& time) {
    if (std::ranges::all_of(selected, &NumberSet::empty)) return;
    messages_ = std::make_shared<Messages>();
    messages_->logs.resize(trace_.processes.size() * series_count);
    for (LogId id = 0; id < messages_->logs.size(); ++id) {
        load_log(id, id < selected.size() ? selected[id] : NumberSet{},
                 [&](int64_t stored_ns) { return time(process_of(id), stored_ns); });
    }
}

int64_t MessageLoader::load_context(LogId id, int64_t number) {
    const ProcessId process = process_of(id);
    const ContextRow row = read_context(database_, process, number);
    const auto [site, stack] = content_.call_site(row.call_site);
    const CommId comm = comms_.load(row.comm);
    if (row.comm && (comm == no_id || row.member < 0 || row.member >= trace_.comms[comm].size() ||
                     trace_.comms[comm].members[row.member].process != process))
        throw Damage{"a message is on a communicator that its rank does not belong to"};
    while (comm_numbers_.size() < trace_.comms.size())
        comm_numbers_.push_back(trace_.comms[comm_numbers_.size()].number);
    std::vector<MessageContext>& contexts = messages_->logs[id].contexts;
    contexts.push_back({comm, row.comm ? static_cast<uint32_t>(row.member) : 0, row.label,
                        content_.whole_fingerprint(row.fingerprint), site, stack, row.thread, row.nesting});
    return std::ssize(contexts) - 1;
}

void MessageLoader::load_log(LogId id, const NumberSet& selected, const std::function<int64_t(int64_t)>& time) {
    MessageLog& log = messages_->logs[id];
    MessageTable table{database_, id};
    const NumberSet& stored = table.state().numbers;
    log.is_current = table.state().freshness == Freshness::current && selected.end() >= stored.end();
    log.numbers = selected & stored;
    if (log.numbers.size() >= no_id) throw Error{database_.path() + " has too many messages to load at once"};
    log.unbroken_from = ((selected & NumberSet{0, stored.end()}) - stored).end();

    std::unordered_map<int64_t, int64_t> indexes;
    std::array<std::pair<int64_t, int64_t>, 64> recent;  // quicker than the map
    recent.fill({no_context, no_context});
    const auto index_of = [&](int64_t number) {
        auto& [known, index] = recent[static_cast<uint64_t>(number) % recent.size()];
        if (known == number) return index;
        const auto [entry, added] = indexes.try_emplace(number);
        if (added) entry->second = load_context(id, number);
        known = number;
        return index = entry->second;
    };
    table.read(log.numbers, [&](MessageNumber, std::span<const Message> some) {
        for (Message message : some) {
            message.context = index_of(message.context);
            if (message.wait_context != no_context) message.wait_context = index_of(message.wait_context);
            for (int64_t* const ns : {&message.enter_ns, &message.exit_ns, &message.wait_ns}) {
                if (*ns != no_time) *ns = time(*ns);
            }
            log.messages.push_back(message);
        }
    });
    if (!log.numbers.empty()) load_details(id);
}

void MessageLoader::load_details(LogId id) {
    MessageLog& log = messages_->logs[id];
    const NumberSet span{log.numbers.at(0), log.numbers.end()};
    // One query serves, unless the messages are far apart.
    const NumberSet& range = span.size() < 4 * log.numbers.size() ? span : log.numbers;
    read_message_events(database_, id, EventKind::message_error, range, [&](int64_t number, std::string_view body) {
        if (log.numbers.contains(number)) log.details[log.index_of(number)].error = unpack<CallError>(body);
    });
    read_message_events(database_, id, EventKind::message_payload, range, [&](int64_t number, std::string_view body) {
        if (log.numbers.contains(number)) log.details[log.index_of(number)].payload = unpack<Payload>(body);
    });
}

void MessageLoader::finish() {
    if (!messages_) return;
    for (MessageLog& log : messages_->logs) {
        for (MessageContext& context : log.contexts) {
            if (context.comm != no_id) context.comm = comms_.load(comm_numbers_[context.comm]);
        }
    }
    trace_.messages = std::move(messages_);
}

}  // namespace lockstep::store
