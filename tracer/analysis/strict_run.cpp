#include "analysis/strict_run.hpp"

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "analysis/matching/lanes.hpp"
#include "analysis/message_fields.hpp"
#include "model/back_ends.hpp"
#include "model/hash.hpp"

namespace lockstep {
namespace {

// Processes that go through the same communicators in the same order would block alike, so one can stand for all.
std::vector<bool> one_of_each_order(const Trace& trace, Queues queues) {
    std::unordered_set<uint64_t> orders;
    std::vector<bool> chosen;
    for (const Process& process : trace.processes) {
        std::vector<uint64_t> moves;
        moves.reserve(process.contexts.size());
        for (const CallContext& context : process.contexts) {
            moves.push_back(hash_of(context.comm, context.nesting == Nesting::part, blocks(trace, context, queues)));
        }
        uint64_t order = 0;
        for (CallIndex call = 0; call < process.calls.size(); ++call) {
            order = scramble(order + moves[process.calls.context(call)]);
        }
        chosen.push_back(orders.insert(order).second);
    }
    return chosen;
}

// An empty message is a signal, with no data that a library would have to find room for.
bool leaves_at_once(const Messages& messages, MessageRef ref) {
    const MessageContext& context = messages.context(ref);
    return context.is_buffered() ||
           (messages[ref].count == 0 && context.direction() == Direction::send && !is_synchronous(context));
}

// Whether the program could not have gone on without the message's partner. Where timing had a say, it might have.
bool is_binding(const Messages& messages, const MessagePairs& pairs, MessageRef ref) {
    const MessageRef partner = pairs.partner(ref);
    const Message& message = messages[ref];
    return partner && message.state == MessageState::done && message.wait_context != no_context &&
           !message.has(Message::by_chance) && !messages[partner].has(Message::by_chance) &&
           !leaves_at_once(messages, ref);
}

class StrictRun {
public:
    // Processes that take no part count as done. Without `pairs`, messages hold nobody up.
    StrictRun(const Trace& trace, Queues queues, const std::vector<bool>& takes_part,
              const MessagePairs* pairs = nullptr)
        : trace_{trace},
          queues_{queues},
          pairs_{pairs},
          runners_(trace.processes.size()),
          meetings_(trace.comms.size()) {
        for (CommId comm = 0; comm < trace.comms.size(); ++comm) {
            for (const Member& member : trace.comms[comm].members) {
                if (member.process != no_id && takes_part[member.process])
                    meetings_[comm].lane_lengths.push_back(member.calls.size());
            }
            std::ranges::sort(meetings_[comm].lane_lengths);
        }
        for (ProcessId process = 0; process < runners_.size(); ++process) {
            if (!takes_part[process]) runners_[process].call = trace.processes[process].calls.size();
            if (pairs != nullptr) list_waits(process);
            ready_.push_back(process);
        }
        while (!ready_.empty()) {
            const ProcessId process = ready_.back();
            ready_.pop_back();
            run(process);
        }
    }

    [[nodiscard]] bool all_got_through() const {
        return std::ranges::none_of(runners_, [](const Runner& each) { return static_cast<bool>(each.held); });
    }

    [[nodiscard]] std::vector<Hold> cycle() const {
        std::vector<Hold> path;
        const auto first =
            std::ranges::find_if(runners_, [](const Runner& each) { return static_cast<bool>(each.held); });
        std::vector<bool> on_path(runners_.size());
        for (Hold hold = first != runners_.end() ? first->held : Hold{}; hold; hold = awaited_by(hold)) {
            path.push_back(hold);
            if (!on_path[hold.process()]) {
                on_path[hold.process()] = true;
                continue;
            }
            path.erase(path.begin(), std::ranges::find(path, hold.process(), &Hold::process) + 1);
            return path;
        }
        return {};
    }

private:
    struct Meeting {
        std::vector<uint32_t> lane_lengths;
        std::vector<ProcessId> arrived;
        size_t expected = 0;
    };
    // What a process has yet to enter, to post and to wait for.
    struct Runner {
        CallIndex call = 0;
        uint32_t message = 0;
        std::vector<uint32_t> waits;  // the last first
        Hold held;
    };

    [[nodiscard]] const MessageLog& log(ProcessId process) const {
        return trace_.messages->logs[log_of(process, Series::mpi)];
    }

    void list_waits(ProcessId process) {
        std::vector<uint32_t>& waits = runners_[process].waits;
        const std::vector<Message>& messages = log(process).messages;
        for (auto index = static_cast<uint32_t>(messages.size()); index-- > 0;) {
            if (is_binding(*trace_.messages, *pairs_, {log_of(process, Series::mpi), index})) waits.push_back(index);
        }
        const auto end_of = [&](uint32_t index) {
            return std::pair{messages[index].messages_before_end, messages[index].calls_before_end};
        };
        if (!std::ranges::is_sorted(waits, std::greater{}, end_of))
            std::ranges::stable_sort(waits, std::greater{}, end_of);
    }

    [[nodiscard]] uint32_t position_of(CallRef call) const {
        const CallContext& context = trace_.context(call);
        return trace_.comms[context.comm].members[context.member].calls.position_of_call(call.index).value_or(0);
    }
    [[nodiscard]] Hold awaited_by(const Hold& hold) const {
        if (hold.message) return runners_[pairs_->partner(hold.message).process()].held;
        const CommId comm = trace_.context(hold.call).comm;
        const uint32_t position = position_of(hold.call);
        for (const Member& member : trace_.comms[comm].members) {
            const Hold theirs = member.calls.size() > position ? runners_[member.process].held : Hold{};
            if (theirs.message || (theirs.call && trace_.context(theirs.call).comm != comm)) return theirs;
        }
        return {};
    }

    void release(ProcessId process) {
        runners_[process].held = {};
        ready_.push_back(process);
    }

    // Gets through the waits that had ended before the process's next message or call. False if it is held in one.
    bool pass_waits(ProcessId process, int64_t Message::*ended_after, int64_t next) {
        Runner& runner = runners_[process];
        for (; !runner.waits.empty(); runner.waits.pop_back()) {
            const MessageRef own{log_of(process, Series::mpi), runner.waits.back()};
            if (own.index >= runner.message || (*trace_.messages)[own].*ended_after > next) break;
            const MessageRef partner = pairs_->partner(own);
            if (partner.index < runners_[partner.process()].message) continue;
            runner.held = {.message = own};
            return false;
        }
        return true;
    }

    // Those that come before this call.
    bool post_messages(ProcessId process, CallNumber next_call) {
        Runner& runner = runners_[process];
        const MessageLog& own = log(process);
        while (runner.message < own.messages.size() && own.messages[runner.message].next_call <= next_call) {
            if (!pass_waits(process, &Message::messages_before_end, own.numbers.at(runner.message))) return false;
            const MessageRef partner = pairs_->partner({log_of(process, Series::mpi), runner.message++});
            if (partner && runners_[partner.process()].held.message == partner) release(partner.process());
        }
        return pass_waits(process, &Message::calls_before_end, next_call);
    }

    void run(ProcessId id) {
        const Process& process = trace_.processes[id];
        CallRef call{id, runners_[id].call};
        while (call.index < process.calls.size() && !blocks(trace_, trace_.context(call), queues_)) ++call.index;
        runners_[id].call = call.index;
        const bool is_at_end = call.index == process.calls.size();
        const CallNumber next_call = is_at_end ? std::numeric_limits<int64_t>::max() : process.number_of(call.index);
        if ((pairs_ != nullptr && !post_messages(id, next_call)) || is_at_end) return;

        runners_[id].held = {call};
        Meeting& meeting = meetings_[trace_.context(call).comm];
        if (meeting.arrived.empty()) {
            // Ranks that were cut off before this call are not waited for.
            meeting.expected =
                meeting.lane_lengths.end() - std::ranges::upper_bound(meeting.lane_lengths, position_of(call));
        }
        meeting.arrived.push_back(id);
        if (meeting.arrived.size() < meeting.expected) return;
        for (const ProcessId member : meeting.arrived) {
            ++runners_[member].call;
            release(member);
        }
        meeting.arrived.clear();
    }

    const Trace& trace_;
    Queues queues_;
    const MessagePairs* pairs_;
    std::vector<Runner> runners_;
    std::vector<Meeting> meetings_;
    std::vector<ProcessId> ready_;
};

// Several threads have no one order, unless they share a stream. A cut record has no common start.
bool has_one_whole_order(const Process& process, Queues queues) {
    const bool one_thread = std::ranges::all_of(process.contexts, [&](const CallContext& context) {
        return context.thread == process.contexts.front().thread;
    });
    return (one_thread || queues == Queues::are_one_stream) && !process.imported && process.losses.empty() &&
           !has_gap(process, GapKind::untraced);
}

bool order_is_known(const Trace& trace, Queues queues) {
    return std::ranges::none_of(trace.fingerprints,
                                [](const Fingerprint& call) { return call.refusal != Refusal::none; }) &&
           std::ranges::all_of(trace.processes, [&](const Process& each) { return has_one_whole_order(each, queues); });
}

bool messages_are_of_one_thread(const Trace& trace, ProcessId id) {
    const std::vector<CallContext>& calls = trace.processes[id].contexts;
    const std::vector<MessageContext>& messages = trace.messages->logs[log_of(id, Series::mpi)].contexts;
    return std::ranges::all_of(messages, [&](const MessageContext& context) {
        return context.thread == (calls.empty() ? messages.front().thread : calls.front().thread);
    });
}

}  // namespace

bool blocks(const Trace& trace, const CallContext& context, Queues queues) {
    const Fingerprint& arguments = trace.fingerprints[context.fingerprint];
    const bool holds_up_next = queues == Queues::are_one_stream
                                   ? arguments.only_enqueued
                                   : arguments.form == Form::blocking && !is_queued(arguments);
    return context.comm != no_id && context.nesting != Nesting::part && holds_up_next &&
           info(arguments.op).family != Family::closing && trace.comms[context.comm].matchable;
}

std::vector<Hold> cycle_of_calls(const Trace& trace, Queues queues) {
    const auto shared = std::ranges::count_if(trace.comms, [](const Comm& comm) { return comm.size() > 1; });
    if (shared < 2 || !order_is_known(trace, queues)) return {};
    if (StrictRun{trace, queues, one_of_each_order(trace, queues)}.all_got_through()) return {};
    return StrictRun{trace, queues, std::vector<bool>(trace.processes.size(), true)}.cycle();
}

std::vector<Hold> cycle_with_messages(const Trace& trace, const MessagePairs& pairs) {
    if (!trace.messages || !order_is_known(trace, Queues::run_side_by_side)) return {};
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        if (!messages_are_of_one_thread(trace, id)) return {};
    }
    return StrictRun{trace, Queues::run_side_by_side, std::vector<bool>(trace.processes.size(), true), &pairs}.cycle();
}

}  // namespace lockstep
