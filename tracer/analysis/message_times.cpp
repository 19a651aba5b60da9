#include "analysis/message_times.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>

namespace lockstep {
namespace {

// Thrown through CheckedRun::walk_messages, to leave it.
struct SeenEnough {};

// Finds each wait once, though all of its messages tell of it, and those may come in different batches.
class WaitFinder {
public:
    explicit WaitFinder(const Analysis& analysis) : analysis_{analysis} {}

    MessageBatch batch_of(const Trace& trace, const MessagePairs& pairs, std::span<const MessageRef> messages) {
        waits_.clear();
        after_gaps_.clear();
        logs_.resize(std::max(logs_.size(), trace.messages->logs.size()));
        for (LogId log = 0; log < trace.messages->logs.size(); ++log) read_on(trace, pairs, log);
        return {trace, pairs, messages, waits_, after_gaps_};
    }

private:
    struct Sighting {
        uint32_t thread = 0;
        int64_t from_ns = 0;
        int64_t to_ns = 0;
        MessageNumber messages_before_end = 0;
        MessageRef message;  // false if an earlier batch has the wait
        std::tuple<bool, int64_t> lateness;
        bool ends_several = false;
    };
    struct Log {
        MessageNumber read = 0;
        std::vector<Sighting> shared;  // the waits that unread messages may have been in
    };

    // A file may round the times of two messages down to different units, which are powers of ten up to this.
    static constexpr int64_t largest_unit_ns = 1000;

    static bool is_same_wait(const Sighting& one, const Sighting& later) {
        if (one.thread != later.thread) return false;
        const int64_t length_ns = one.to_ns - one.from_ns;
        const int64_t difference_ns =
            std::max(std::abs(later.from_ns - one.from_ns), std::abs(later.to_ns - one.to_ns));
        // Another thread may post a message while those of one wait are ended.
        if (one.messages_before_end != later.messages_before_end)
            return difference_ns == 0 && length_ns >= largest_unit_ns;
        int64_t unit_ns = largest_unit_ns;
        while (length_ns % unit_ns != 0) unit_ns /= 10;
        // Two folds also differ a little in how they turn the counter's readings into times.
        const bool is_shifted = one.ends_several && later.ends_several && difference_ns < largest_unit_ns &&
                                std::abs(later.to_ns - later.from_ns - length_ns) <= 1;
        return difference_ns < std::max(unit_ns, length_ns / 2) || is_shifted;
    }

    // A send is mostly buffered, so a wait is for its receives.
    [[nodiscard]] std::tuple<bool, int64_t> lateness_of(const Messages& messages, const MessagePairs& pairs,
                                                        MessageRef ref) const {
        const MessageRef partner = pairs.partner(ref);
        const int64_t posted_ns =
            partner ? messages[partner].enter_ns + clock_offset_ns(analysis_, partner.process()) : no_time;
        const bool in_time = posted_ns <= messages[ref].exit_ns + clock_offset_ns(analysis_, ref.process());
        return {messages.context(ref).direction() == Direction::receive, in_time ? posted_ns : no_time};
    }

    void read_on(const Trace& trace, const MessagePairs& pairs, LogId id) {
        const Messages& messages = *trace.messages;
        const MessageLog& loaded = messages.logs[id];
        Log& log = logs_[id];
        const NumberSet unread = loaded.numbers - NumberSet{0, log.read};
        if (unread.empty()) return;
        std::vector<Sighting> sightings = std::exchange(log.shared, {});
        for (const auto [first, end] : unread.runs()) {
            MessageRef ref{id, loaded.index_of(first)};
            if (first > log.read) after_gaps_.push_back(ref);
            for (log.read = first; log.read < end; ++log.read, ++ref.index) {
                const Message& message = messages[ref];
                const MessageContext* const wait = messages.wait_context(ref);
                if (wait == nullptr || message.wait_ns == no_time || message.exit_ns < message.wait_ns) continue;
                sightings.push_back({wait->thread, message.wait_ns, message.exit_ns, message.messages_before_end, ref,
                                     lateness_of(messages, pairs, ref), wait->function == "Waitall"});
            }
        }
        std::ranges::stable_sort(sightings, {}, [](const Sighting& each) {
            return std::tuple{each.thread, each.messages_before_end, each.from_ns, each.to_ns};
        });
        list_waits(sightings, log);
    }

    void list_waits(const std::vector<Sighting>& sightings, Log& log) {
        int64_t free_ns = no_time;
        for (auto first = sightings.begin(); first != sightings.end();) {
            const auto end =
                std::find_if(first, sightings.end(), [&](const Sighting& each) { return !is_same_wait(*first, each); });
            if (std::all_of(first, end, [](const Sighting& each) { return static_cast<bool>(each.message); })) {
                const int64_t from_ns = std::max(first->from_ns, free_ns);
                waits_.push_back({std::ranges::max_element(first, end, {}, &Sighting::lateness)->message, from_ns,
                                  std::max(first->to_ns, from_ns)});
            }
            if (first->messages_before_end > log.read) log.shared.emplace_back(*first).message = {};
            free_ns =
                end != sightings.end() && end->thread == first->thread ? std::max(free_ns, first->to_ns) : no_time;
            first = end;
        }
    }

    const Analysis& analysis_;
    std::vector<Log> logs_;
    std::vector<BlockedWait> waits_;
    std::vector<MessageRef> after_gaps_;
};

}  // namespace

bool walk_batches(const CheckedRun& run, const std::function<bool(const MessageBatch&)>& visit) {
    WaitFinder finder{run.verdict()->analysis};
    try {
        run.walk_messages([&](const Trace& trace, const MessagePairs& pairs, std::span<const MessageRef> messages) {
            if (!visit(finder.batch_of(trace, pairs, messages))) throw SeenEnough{};
        });
    } catch (const SeenEnough&) {
        return false;
    }
    return true;
}

void visit_as_batch(const Excerpt& excerpt, const std::function<void(const MessageBatch&)>& visit) {
    if (!excerpt.trace.messages) return;
    std::vector<MessageRef> all;
    excerpt.trace.messages->for_each([&](MessageRef ref) { all.push_back(ref); });
    WaitFinder finder{excerpt.analysis};
    visit(finder.batch_of(excerpt.trace, *excerpt.analysis.pairs, all));
}

// The first batch is chosen by the hosts' own clocks. Where those differ much, it may lack a host's first messages.
std::optional<int64_t> first_message_ns(const CheckedRun& run) {
    std::optional<int64_t> first_ns;
    const auto look_at = [&](const Trace& trace) {
        for (LogId log = 0; trace.messages && log < trace.messages->logs.size(); ++log) {
            const std::vector<Message>& messages = trace.messages->logs[log].messages;
            if (messages.empty()) continue;
            const int64_t time_ns =
                messages.front().enter_ns + clock_offset_ns(run.verdict()->analysis, process_of(log));
            first_ns = std::min(first_ns.value_or(time_ns), time_ns);
        }
    };
    look_at(run.verdict()->trace);
    walk_batches(run, [&](const MessageBatch& batch) {
        look_at(batch.trace);
        return false;
    });
    return first_ns;
}

int64_t clock_offset_ns(const Analysis& analysis, ProcessId process) {
    return process < analysis.clocks.size() ? analysis.clocks[process].offset_ns : 0;
}

bool is_unmatched(const Trace& trace, const MessagePairs& pairs, MessageRef ref) {
    if (pairs[ref].match != Match::alone) return false;
    const ProcessId peer = trace.comms[trace.messages->context(ref).comm].members[peer_member(trace, ref)].process;
    const auto may_hide_it = [](const Gap& gap) {
        return gap.kind == GapKind::cut_short || gap.kind == GapKind::untraced;
    };
    return peer != no_id && trace.messages->logs[log_of(peer, series_of(ref.log))].is_current &&
           std::ranges::none_of(trace.processes[peer].gaps, may_hide_it);
}

int64_t moment_ns(const Messages& messages, MessageRef ref) {
    const Message& message = messages[ref];
    const bool has_come = messages.context(ref).direction() == Direction::receive && message.exit_ns != no_time;
    return has_come ? message.exit_ns : message.enter_ns;
}

}  // namespace lockstep
