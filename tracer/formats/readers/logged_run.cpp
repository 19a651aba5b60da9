#include "formats/readers/logged_run.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "formats/readers/limits.hpp"
#include "formats/readers/torch_calls.hpp"
#include "model/hash.hpp"
#include "model/logged_failure.hpp"
#include "model/message_builder.hpp"
#include "model/snapshot.hpp"

namespace lockstep::formats {
namespace {

// Where a log has no usable times, calls stand this far apart.
constexpr int64_t call_spacing_ns = 1000;

int64_t later_by(int64_t time_ns, int64_t duration_ns) {
    return time_ns + std::min(duration_ns, largest_number - time_ns);
}

// The earliest entry, or largest_number if nothing has a time.
int64_t start_of(const LoggedRank& logged) {
    int64_t start = largest_number;
    const auto note = [&](int64_t unix_ns) { start = unix_ns > 0 ? std::min(start, unix_ns) : start; };
    for (const LoggedCall& call : logged.calls) note(call.enter_unix_ns);
    for (const LoggedMessage& message : logged.messages) note(message.enter_unix_ns);
    return start;
}

// The same for all ranks, or 0.
int64_t start_of(const LoggedRun& run) {
    int64_t start = largest_number;
    for (const auto& [rank, logged] : run.ranks) start = std::min(start, start_of(logged));
    return start == largest_number ? 0 : start;
}

void add_calls(TraceBuilder& builder, ProcessId id, const LoggedRun& run, const LoggedRank& logged) {
    Trace& trace = builder.trace();
    Process& process = trace.processes[id];
    std::unordered_map<uint64_t, ContextId> contexts;
    // Only logs of calls on a device tell of completion.
    const bool on_device = process.exits_known;
    int64_t enter_ns = 0;
    // Wall clocks may step back.
    const auto from_entry = [&](int64_t unix_ns) {
        return std::max(enter_ns, process.times_known ? unix_ns - trace.start_unix_ns : 0);
    };
    for (const LoggedCall& call : logged.calls) {
        const auto [known, added] = contexts.try_emplace(uint64_t{call.group} << 32 | call.description);
        if (added) {
            CallDescription description = run.descriptions[call.description];
            description.comm = call.group;
            description.fingerprint.only_enqueued |= on_device;
            known->second = builder.context(id, description);
        }
        enter_ns = process.times_known ? from_entry(call.enter_unix_ns) : enter_ns + call_spacing_ns;
        const CallRef made = trace.add_call(id, known->second, call.seq, enter_ns);
        const int64_t exit_ns = from_entry(std::max(call.exit_unix_ns, call.started_unix_ns));
        if (call.exit_unix_ns > 0) process.calls.set_exit(made.index, exit_ns);
        if (on_device) process.details[made.index].returned_ns = enter_ns;
        if (call.started_unix_ns > 0) process.details[made.index].started_ns = from_entry(call.started_unix_ns);
        process.last_seen_ns = std::max(process.last_seen_ns, exit_ns);
        if (const auto error = logged.errors.find({call.group, call.seq}); error != logged.errors.end()) {
            process.details[made.index].error = error->second;
            process.last_seen_ns = std::max(process.last_seen_ns, later_by(enter_ns, logged.waited_ns));
        }
    }
}

const char* function_of(const Fingerprint& message) {
    if (message.api == Api::nccl) return message.send ? "ncclSend" : "ncclRecv";
    return message.send ? "Send" : "Recv";
}

void add_messages(MessageBuilder& builder, Trace& trace, ProcessId id, const LoggedRun& run, const LoggedRank& logged) {
    Process& process = trace.processes[id];
    const LogId log = log_of(id, Series::others);
    // A log is saved at any moment, so a partner that it lacks may have come later.
    builder.log(log).is_current = false;
    if (!logged.has_all_messages) builder.add_loss(log);
    std::unordered_map<uint64_t, int64_t> contexts;
    int64_t enter_ns = 0;
    const auto from_entry = [&](int64_t unix_ns) {
        return std::max(enter_ns, process.times_known ? std::min(unix_ns, largest_number) - trace.start_unix_ns : 0);
    };
    for (const LoggedMessage& each : logged.messages) {
        const Fingerprint& arguments = run.descriptions[each.description].fingerprint;
        const auto [known, added] = contexts.try_emplace(uint64_t{each.group} << 32 | each.description);
        if (added) {
            CallDescription description = run.descriptions[each.description];
            description.comm = each.group;
            std::optional<Buffer>& side = arguments.send ? description.fingerprint.send : description.fingerprint.recv;
            if (side && !side->tensor) side->count = 1;
            known->second = builder.add_context(log, builder.context(id, function_of(arguments), description));
        }
        const auto next_call = static_cast<CallIndex>(std::min<size_t>(each.calls_before, process.calls.size()));
        if (next_call > 0 && !process.times_known) enter_ns = std::max(enter_ns, process.calls.enter_ns(next_call - 1));
        enter_ns = from_entry(each.enter_unix_ns);
        const Message message{.state = each.exit_unix_ns > 0 ? MessageState::done : MessageState::queued,
                              .peer = each.peer,
                              .count = arguments.primary()->count,
                              .context = known->second,
                              .enter_ns = enter_ns,
                              .next_call = next_call,
                              .exit_ns = from_entry(each.exit_unix_ns),
                              .messages_before_end = builder.log(log).numbers.end() + 1,
                              .calls_before_end = next_call};
        builder.add(log, message);
        process.last_seen_ns = std::max(process.last_seen_ns, message.exit_ns);
    }
}

void add_transfer(TraceBuilder& builder, ProcessId id, const LoggedRun& run, const LoggedRank& logged) {
    if (!logged.transfer) return;
    const LoggedTransfer& transfer = *logged.transfer;
    const CallDescription& description = run.descriptions[transfer.description];
    const ContextId context = builder.context(id, description);
    Process& process = builder.trace().processes[id];
    const bool timed = process.times_known && transfer.enter_unix_ns > 0;
    const bool batch = transfer.targets.size() != 1;
    const auto lacks_peer = [](const WaitTarget& target) { return target.peer == unknown_rank; };
    Wait& wait = process.waits.emplace_back(
        Wait{.function = batch                                             ? "batch_isend_irecv"
                         : transfer.targets.front().kind == WaitKind::send ? "Send"
                                                                           : "Recv",
             .thread = description.thread,
             .site = process.contexts[context].site,
             .since_ns = timed ? std::max<int64_t>(transfer.enter_unix_ns - builder.trace().start_unix_ns, 0) : 0,
             // Some of a batch may have gone through, so only a batch whose peers are all stuck is.
             .any = batch,
             .targets = transfer.targets,
             .stack = process.contexts[context].stack});
    if (std::ranges::any_of(wait.targets, lacks_peer)) wait.targets.clear();
    process.last_seen_ns = std::max(process.last_seen_ns, later_by(wait.since_ns, logged.waited_ns));
}

void add_failure(Process& process, const LoggedRank& logged) {
    if (logged.failure.empty()) return;
    const int64_t time_ns = ++process.last_seen_ns;
    const Failure failure{.cause = Failure::Cause::exception,
                          .time_ns = time_ns,
                          .what = std::string{logged.failed_of_mismatch ? logged_mismatch : logged_timeout},
                          .text = logged.failure};
    process.snapshot = std::make_shared<const Snapshot>(Snapshot{.time_ns = time_ns, .failure = failure});
}

void add_comm(TraceBuilder& builder, const LoggedRun& run, const LoggedGroup& group) {
    const CommId id = builder.add_comm({.kind = run.kind, .name = group.name}, group.ranks);
    for (Member& member : builder.trace().comms[id].members) {
        if (member.process == no_id) continue;
        const std::optional<std::set<uint32_t>>& only_groups = run.ranks.at(member.world_rank).only_groups;
        if (only_groups && !only_groups->contains(id)) member.process = no_id;
    }
}

}  // namespace

int32_t checked_rank(int64_t rank) {
    if (rank >= 0 && rank < most_ranks) return static_cast<int32_t>(rank);
    const std::string number = rank == largest_number ? "a rank of over 18 digits" : "rank " + std::to_string(rank);
    throw LimitExceeded{"it names " + number + ", but an import takes ranks 0 to " + std::to_string(most_ranks - 1)};
}

Descriptions::Id Descriptions::add(CallDescription description) {
    uint64_t key = hash_of(description.fingerprint.identity(), description.thread);
    for (const Site& frame : description.stack) {
        key = hash_of(key, hash_text(frame.file), frame.line, hash_text(frame.function));
    }
    const auto [entry, added] = ids_.try_emplace(key, static_cast<Id>(all_.size()));
    if (added) all_.push_back(std::move(description));
    return entry->second;
}

uint32_t LoggedRun::add_group(std::string name, std::vector<int32_t> members) {
    members_ += members.size();
    if (members_ > most_group_members) {
        throw LimitExceeded{"the logs' groups have over " + std::to_string(most_group_members) +
                            " members in all, which is more than an import takes"};
    }
    groups.push_back({std::move(name), std::move(members)});
    return static_cast<uint32_t>(groups.size() - 1);
}

uint32_t LoggedRun::add_unmatched_group(const std::string& name, int32_t rank) {
    return add_group(name + " of rank " + std::to_string(rank), {rank});
}

uint32_t LoggedRun::add_torch_group(const std::string& torch_name, const std::string& purpose,
                                    std::vector<int32_t> members) {
    const bool is_default = torch_name == default_torch_name;
    const bool has_purpose = !purpose.empty() && purpose != "undefined";
    const std::string name = has_purpose ? purpose + " (group " + torch_name + ")" : "group " + torch_name;
    const uint32_t id = add_group(is_default ? default_group_name : name, std::move(members));
    groups[id].torch_name = torch_name;
    return id;
}

std::vector<int32_t> LoggedRun::all_ranks() const {
    std::vector<int32_t> all(world_size);
    std::iota(all.begin(), all.end(), 0);
    return all;
}

uint64_t extended_digest(uint64_t digest, int64_t seq, Descriptions::Id description) {
    return hash_of(digest, seq, description);
}

Trace build_trace(LoggedRun run) {
    TraceBuilder builder;
    Trace& trace = builder.trace();
    trace.source = run.source;
    trace.gaps = std::move(run.gaps);
    trace.start_unix_ns = start_of(run);
    for (auto& [rank, logged] : run.ranks) {
        Process& process = logged.process;
        process.rank = rank;
        process.world_size = run.world_size;
        process.imported = true;
        process.times_known = start_of(logged) != largest_number;
        process.ending.kind = EndKind::unknown;
        builder.add_process(std::move(process));
    }
    for (const LoggedGroup& group : run.groups) add_comm(builder, run, group);
    MessageBuilder messages{builder};
    ProcessId id = 0;
    for (auto& [rank, logged] : run.ranks) {
        add_calls(builder, id, run, logged);
        add_messages(messages, trace, id, run, logged);
        add_transfer(builder, id, run, logged);
        add_failure(trace.processes[id++], logged);
        logged.calls = std::vector<LoggedCall>{};
        logged.messages = std::vector<LoggedMessage>{};
    }
    std::move(messages).finish();
    return std::move(trace);
}

}  // namespace lockstep::formats
