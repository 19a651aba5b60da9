// The parts of CheckedRun that read messages.
#include <algorithm>

#include "analysis/checker/checked_run.hpp"
#include "analysis/messages/settling.hpp"

namespace lockstep {
namespace {

// The start of the first batch that begins after this call, or one before it.
MessageNumber first_after(const MessageSupply& supply, LogId log, CallNumber call) {
    const NumberSet& stored = supply.logs[log].numbers;
    int64_t first = 0;
    for (int64_t end = stored.size(); first < end;) {
        const int64_t middle = first + (end - first) / 2;
        if (supply.batch_at(log, stored.at(middle)).next_call > call) {
            end = middle;
        } else {
            first = middle + 1;
        }
    }
    return first < stored.size() ? stored.at(first) : stored.end();
}

}  // namespace

Trace CheckedRun::all_of(ProcessId process) const {
    if (!source_.load_within) return verdict_->trace;
    CallSet calls(source_.stored.size());
    MessageSet messages(source_.messages.logs.size());
    calls.at(process) = source_.stored[process];
    for (LogId log = 0; log < messages.size(); ++log) {
        if (process_of(log) == process) messages[log] = source_.messages.logs[log].numbers;
    }
    return source_.load(calls, {}, messages);
}

int64_t CheckedRun::message_count() const {
    int64_t count = 0;
    for (const StoredLog& log : source_.messages.logs) count += log.numbers.size();
    for (size_t log = 0;
         !source_.load_within && verdict_->trace.messages && log < verdict_->trace.messages->logs.size(); ++log)
        count += verdict_->trace.messages->logs[log].numbers.size();
    return count;
}

std::shared_ptr<const Excerpt> CheckedRun::with_messages(const std::shared_ptr<const Excerpt>& excerpt,
                                                         int64_t most) const {
    // No batch is longer, so this takes in the one that the first call lies in.
    constexpr int64_t longest_batch = 512;
    const MessageSupply& supply = source_.messages;
    const Trace& trace = excerpt->trace;
    const auto has_any = [](const StoredLog& log) { return !log.numbers.empty(); };
    const int64_t logs = std::ranges::count_if(supply.logs, has_any);
    if (logs == 0) return excerpt;
    CallSet calls;
    MessageSet messages(supply.logs.size());
    for (const Process& process : trace.processes) calls.push_back(process.numbers);
    for (LogId log = 0; log < messages.size(); ++log) {
        const NumberSet& own = calls[process_of(log)];
        const NumberSet& stored = source_.stored[process_of(log)];
        const MessageNumber end =
            own.end() >= stored.end() ? supply.logs[log].numbers.end() : first_after(supply, log, own.end());
        const bool from_the_start = own.empty() || own.at(0) == 0;
        const MessageNumber first = from_the_start ? 0 : first_after(supply, log, own.at(0) - 1) - longest_batch;
        messages[log] = NumberSet{std::max<int64_t>({first, end - most / logs, 0}), end};
    }
    NumberSet comms;
    for (const Comm& comm : trace.comms) comms.add(comm.number);
    return line_up(calls, comms, messages);
}

void CheckedRun::walk_messages(const MessageVisitor& visit) const {
    if (!source_.load_within) {
        if (!verdict_->trace.messages) return;
        std::vector<MessageRef> all;
        verdict_->trace.messages->for_each([&](MessageRef ref) { all.push_back(ref); });
        return visit(verdict_->trace, *verdict_->analysis.pairs, all);
    }
    MessageSupply supply = source_.messages;
    for (StoredLog& log : supply.logs) log.freshness = Freshness::current;
    MessageProgress progress;
    for (bool more = !supply.logs.empty(); more;) {
        const MessageShare share = next_share(progress, supply, {}, threshold::round_messages);
        more = share.count > 0 || share.meets_gap;
        const Trace trace = source_.load({}, {}, progress.kept_and_next(share.ends));
        if (!trace.messages) return;
        const MessagePairs pairs = pair_messages(trace, progress);
        std::vector<MessageRef> judged = settle_messages(trace, pairs, supply, share.ends, progress, !more);
        if (more && progress.logs.size() != share.ends.size()) return;
        progress.faults.clear();
        std::ranges::sort(judged);
        visit(trace, pairs, judged);
    }
}

}  // namespace lockstep
