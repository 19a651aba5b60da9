#include "formats/readers/logged_run.hpp"

#include <numeric>
#include <utility>

#include "formats/readers/limits.hpp"
#include "model/hash.hpp"

namespace lockstep::formats {
namespace {

// Where a log has no usable times, calls stand this far apart.
constexpr int64_t call_spacing_ns = 1000;

// The earliest entry, or 0 unless every call has a time.
int64_t start_of(const LoggedRun& run) {
    int64_t start = largest_number;
    for (const auto& [rank, logged] : run.ranks) {
        for (const LoggedCall& call : logged.calls) start = std::min(start, call.enter_unix_ns);
    }
    return start == largest_number ? 0 : std::max<int64_t>(start, 0);
}

void add_calls(TraceBuilder& builder, ProcessId id, const LoggedRun& run, const std::vector<LoggedCall>& calls) {
    Trace& trace = builder.trace();
    Process& process = trace.processes[id];
    std::unordered_map<uint64_t, ContextId> contexts;
    int64_t enter_ns = 0;
    for (const LoggedCall& call : calls) {
        const auto [known, added] = contexts.try_emplace(uint64_t{call.group} << 32 | call.description);
        if (added) {
            CallDescription description = run.descriptions[call.description];
            description.comm = call.group;
            known->second = builder.context(id, description);
        }
        // Wall clocks may step back.
        enter_ns = process.times_known ? std::max(enter_ns, call.enter_unix_ns - trace.start_unix_ns)
                                       : enter_ns + call_spacing_ns;
        const CallRef made = trace.add_call(id, known->second, call.seq, enter_ns);
        const int64_t exit_ns = std::max(enter_ns, process.times_known ? call.exit_unix_ns - trace.start_unix_ns : 0);
        if (call.exit_unix_ns > 0) process.calls.set_exit(made.index, exit_ns);
        process.last_seen_ns = std::max(process.last_seen_ns, exit_ns);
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
        process.times_known = trace.start_unix_ns != 0;
        process.ending.kind = EndKind::unknown;
        builder.add_process(std::move(process));
    }
    for (const LoggedGroup& group : run.groups) builder.add_comm({.kind = run.kind, .name = group.name}, group.ranks);
    ProcessId id = 0;
    for (auto& [rank, logged] : run.ranks) add_calls(builder, id++, run, std::exchange(logged.calls, {}));
    return std::move(trace);
}

}  // namespace lockstep::formats
