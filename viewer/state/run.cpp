#include "viewer/state/run.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "analysis/device_queue.hpp"
#include "viewer/state/cause.hpp"
#include "viewer/state/hang_graph.hpp"
#include "viewer/state/stacks.hpp"

namespace lockstep::viewer {

namespace {

std::vector<Omission> omissions_of(const Process& process) {
    std::vector<Omission> omissions;
    const std::span<const NumberSet::Run> runs = process.numbers.runs();
    for (size_t next = 1; next < runs.size(); ++next)
        omissions.push_back({process.index_of(runs[next].first), runs[next].first - runs[next - 1].end});
    for (const CallIndex next_call : process.losses) {
        const bool counted = std::ranges::count(omissions, next_call, &Omission::next_call) > 0;
        if (!counted && next_call > 0 && next_call < process.calls.size()) omissions.push_back({next_call, 0});
    }
    std::ranges::sort(omissions, {}, &Omission::next_call);
    return omissions;
}

// The first call of the longest stretch that has no large omission in it.
CallIndex start_of_bulk(const Process& process, const std::vector<Omission>& omissions) {
    constexpr int64_t large_omission_calls = 1000;
    CallIndex start = 0, best_start = 0, best_length = 0;
    const auto end_stretch = [&](CallIndex end) {
        if (end - start > best_length) {
            best_start = start;
            best_length = end - start;
        }
        start = end;
    };
    for (const Omission& omission : omissions) {
        if (omission.calls == 0 || omission.calls >= large_omission_calls) end_stretch(omission.next_call);
    }
    end_stretch(process.calls.size());
    return best_start;
}

// Suppressed findings leave gaps in the ids.
const Finding* finding_in(const Analysis& analysis, int32_t id) {
    const auto found = std::ranges::find(analysis.findings, id, &Finding::id);
    return found != analysis.findings.end() ? &*found : nullptr;
}

// A call that its device has not started lies where that device is free, which may be never.
std::vector<int64_t> device_starts(const Trace& trace, ProcessId id) {
    const Process& process = trace.processes[id];
    std::vector<int64_t> starts;
    if (std::ranges::none_of(process.details, [](const auto& entry) { return entry.second.returned_ns.has_value(); }))
        return starts;
    int64_t free_ns = std::numeric_limits<int64_t>::min();
    for (CallRef call{id, 0}; call.index < process.calls.size(); ++call.index) {
        const int64_t end_ns = trace.exit_ns(call).value_or(process.last_seen_ns);
        const bool waits = trace.followed(call) && !has_started(trace, call);
        starts.push_back(waits ? std::max(trace.enter_ns(call), std::min(free_ns, end_ns)) : begun_ns(trace, call));
        if (trace.followed(call)) free_ns = end_ns;
    }
    return starts;
}

}  // namespace

Run::Run(std::shared_ptr<const Excerpt> shown, std::shared_ptr<const Excerpt> judged, Part which,
         const MessageExtent& messages)
    : shown_owner{std::move(shown)},
      verdict_owner{std::move(judged)},
      part{which},
      trace{shown_owner->trace},
      analysis{shown_owner->analysis},
      verdict{*verdict_owner},
      blame(trace.processes.size()),
      crowds{gather_crowds(verdict.trace, verdict.analysis.waits)},
      call_count{verdict.trace.call_count()},
      message_count{messages.count},
      rank_count{trace.rank_count()},
      running{verdict.trace.running()},
      by_rank_(trace.processes.size()) {
    std::iota(by_rank_.begin(), by_rank_.end(), 0);
    std::ranges::sort(by_rank_, {}, [&](ProcessId id) {
        return std::pair{trace.processes[id].world, trace.processes[id].rank};
    });

    for (const Process& process : trace.processes) {
        calls_shown += process.calls.size();
        omissions.push_back(omissions_of(process));
    }
    for (ProcessId process = 0; process < trace.processes.size(); ++process) {
        starts_.push_back(device_starts(trace, process));
    }
    message_marks = find_message_marks(*this);
    if (calls_shown > 0 || (messages.first_ns && part.is_whole())) find_times(messages);

    for (const Finding& each : analysis.findings) {
        if (each.follows != 0 || each.severity == Severity::note) continue;
        for (const int32_t rank : each.suspects) {
            const ProcessId process = process_of(each.world, rank);
            if (process != no_id && blame[process] == 0) blame[process] = each.id;
        }
    }
    marks = find_marks(*this);
    cause = std::make_shared<Cause>(*this);
    hang = std::make_shared<HangGraph>(*this);
    stacks = std::make_shared<StackTree>(*this, false);
    all_stacks = std::make_shared<StackTree>(*this, true);
}

void Run::find_times(const MessageExtent& messages) {
    earliest_ns = std::numeric_limits<int64_t>::max();
    last_call_ns = last_ns = std::numeric_limits<int64_t>::min();
    ProcessId busiest = 0;
    for (ProcessId process = 0; process < trace.processes.size(); ++process) {
        const CallLog& calls = trace.processes[process].calls;
        if (calls.size() > trace.processes[busiest].calls.size()) busiest = process;
        if (!calls.empty()) {
            earliest_ns = std::min(earliest_ns, enter_ns({process, 0}));
            last_call_ns = std::max(last_call_ns, end_ns({process, calls.size() - 1}));
        }
        if (!part.is_last() || (calls.empty() && message_count == 0)) continue;
        last_ns = std::max(last_ns, last_seen_ns(process));
        if (standing(process).blocked) last_call_ns = std::max(last_call_ns, last_seen_ns(process));
    }
    take_in_messages(messages);
    const CallIndex bulk = start_of_bulk(trace.processes[busiest], omissions[busiest]);
    first_ns = trace.processes[busiest].number_of(bulk) == 0 ? earliest_ns : enter_ns({busiest, bulk});
    last_ns = std::max({last_ns, last_call_ns, first_ns + 1});

    // The verdict holds each process's first call.
    start_ns = std::min(earliest_ns, messages.first_ns.value_or(earliest_ns));
    for (ProcessId process = 0; process < verdict.trace.processes.size(); ++process) {
        if (!verdict.trace.processes[process].calls.empty())
            start_ns = std::min(start_ns, verdict.trace.enter_ns({process, 0}) + offset_ns(process));
    }
}

// A job may have messages long before its first call and after its last. The verdict holds the latest ones.
void Run::take_in_messages(const MessageExtent& messages) {
    const auto take_in = [&](int64_t time_ns) {
        earliest_ns = std::min(earliest_ns, time_ns);
        last_call_ns = std::max(last_call_ns, time_ns);
    };
    if (messages.first_ns && part.index == 0) take_in(*messages.first_ns);
    for (const MessageMark& mark : message_marks) {
        const std::optional<ShownMessage>& shown = finding_in_verdict(mark.finding)->groups[mark.group].message;
        if (shown && shows(*shown)) take_in(mark.message.moment_ns());
    }
    if (!verdict.trace.messages || !part.is_last()) return;
    verdict.trace.messages->for_each([&](MessageRef ref) {
        const Message& message = (*verdict.trace.messages)[ref];
        last_call_ns = std::max(last_call_ns, std::max(message.enter_ns, message.exit_ns) + offset_ns(ref.process()));
    });
}

bool Run::shows(const ShownMessage& message) const {
    const Process& process = trace.processes[message.process];
    return part.is_whole() || process.index_of(message.next_call) != no_id ||
           (part.is_last() && message.next_call >= verdict.trace.processes[message.process].numbers.end());
}

std::span<const Wait> Run::open_waits(ProcessId process) const {
    if (!part.is_last() || process >= verdict.trace.processes.size()) return {};
    return verdict.trace.processes[process].waits;
}

const Finding* Run::finding_in_verdict(int32_t id) const { return finding_in(verdict.analysis, id); }

// A part is read after the verdict, so it may know of processes that have only just started.
const Standing& Run::standing(ProcessId process) const {
    static const Standing unknown;
    return process < verdict.analysis.waits.size() ? verdict.analysis.waits[process] : unknown;
}

std::string Run::whereabouts(ProcessId process) const {
    if (process >= verdict.trace.processes.size()) return "just started";
    return lockstep::whereabouts(verdict.trace, verdict.analysis.waits, process);
}

const Finding* Run::finding(int32_t id) const { return finding_in(analysis, id); }

const Finding* Run::gravest() const { return finding(cause->finding); }

ProcessId Run::process_of(int32_t world, int32_t rank) const {
    const auto key = [&](ProcessId id) { return std::pair{trace.processes[id].world, trace.processes[id].rank}; };
    const auto found = std::ranges::lower_bound(by_rank_, std::pair{world, rank}, {}, key);
    return found != by_rank_.end() && key(*found) == std::pair{world, rank} ? *found : no_id;
}

uint32_t Run::comm_column_of(CallRef call) const {
    const CallContext& context = trace.context(call);
    if (context.comm == no_id || context.nesting == Nesting::part) return no_id;
    return analysis.alignments[context.comm].column_of(trace, call);
}

std::optional<int64_t> Run::exit_ns(CallRef call) const {
    const std::optional<int64_t> exit = trace.exit_ns(call);
    return exit ? std::optional{*exit + offset_ns(call.process)} : std::nullopt;
}

int64_t Run::end_ns(CallRef call) const {
    if (const std::optional<int64_t> exit = exit_ns(call)) return *exit;
    return trace.processes[call.process].exits_known ? last_seen_ns(call.process) : enter_ns(call);
}

int64_t Run::last_seen_ns(ProcessId process) const {
    const Process& seen = trace.processes[process];
    int64_t time_ns = seen.last_seen_ns;
    if (!seen.calls.empty()) {
        const CallIndex last = seen.calls.size() - 1;
        time_ns = std::max(time_ns, seen.calls.exit_ns(last).value_or(seen.calls.enter_ns(last)));
    }
    return time_ns + offset_ns(process);
}

CallIndex Run::calls_entered(ProcessId process, int64_t time_ns, CallIndex hint) const {
    const CallLog& calls = trace.processes[process].calls;
    const int64_t local_ns = time_ns - offset_ns(process);
    // Widening steps from the hint touch few cache lines when the answer is near.
    int64_t low = std::min(hint, calls.size());
    int64_t high = low;
    for (int64_t step = 1; low > 0 && local_enter_ns({process, static_cast<CallIndex>(low - 1)}) > local_ns;
         step *= 4) {
        high = low - 1;
        low = std::max<int64_t>(0, low - step);
    }
    for (int64_t step = 1; high < calls.size() && local_enter_ns({process, static_cast<CallIndex>(high)}) <= local_ns;
         step *= 4) {
        low = high + 1;
        high = std::min<int64_t>(calls.size(), high + step);
    }
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (local_enter_ns({process, static_cast<CallIndex>(middle)}) <= local_ns) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return static_cast<CallIndex>(low);
}

}  // namespace lockstep::viewer
