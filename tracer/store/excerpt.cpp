#include "store/excerpt.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "analysis/checker/digests.hpp"
#include "model/hash.hpp"
#include "model/intern.hpp"
#include "model/member_as_peer.hpp"
#include "model/time_spent.hpp"
#include "store/chunk.hpp"
#include "store/comm_loader.hpp"
#include "store/content_loader.hpp"
#include "store/events.hpp"
#include "store/message_loader.hpp"
#include "store/schema.hpp"
#include "store/snapshots.hpp"

namespace lockstep::store {
namespace {

static_assert(std::is_nothrow_move_constructible_v<Comm>, "or growing Trace::comms would move the lanes");

void require(bool condition, const char* damage) {
    if (!condition) throw Damage{damage};
}

// What is left to load of a process once its facts are there.
struct Pending {
    int64_t clock_offset_ns = 0;
    int64_t end_call = 0;
    NumberSet wanted;  // stored or not
    std::vector<StoredWait> waits;

    [[nodiscard]] int64_t time(int64_t stored_ns) const {
        // The offset is within the same bounds, so a sum that wraps lands outside them.
        const uint64_t above_least = static_cast<uint64_t>(stored_ns) + clock_offset_ns + longest_time_ns;
        require(above_least <= 2 * longest_time_ns, "a time is out of range");
        return static_cast<int64_t>(above_least) - longest_time_ns;
    }
};

// Weighs a trace as it grows, at ever longer intervals.
class Scales {
public:
    Scales(const Trace& trace, int64_t most_bytes) : trace_{trace}, most_bytes_{most_bytes} {}

    void count_context() {
        if (most_bytes_ == any_bytes || ++contexts_ < next_weighing_) return;
        next_weighing_ += next_weighing_ / 4;
        if (memory_bytes(trace_) > most_bytes_) throw TooHeavy{};
    }

private:
    const Trace& trace_;
    int64_t most_bytes_;
    int64_t contexts_ = 0;
    int64_t next_weighing_ = 256;
};

// A context's communicator in the trace, and its member there, which must be the process that is being loaded.
using FindMember = std::function<std::pair<CommId, uint32_t>(int64_t comm, int32_t member)>;
constexpr const char* not_a_member = "a call is on a communicator that its rank does not belong to";

class ProcessLoader {
public:
    // `id` is the process's in the file.
    ProcessLoader(Database& database, Trace& trace, ContentLoader& content, FindMember find_member, Scales& scales,
                  ProcessId id, Process& process, const Pending& pending)
        : database_{database},
          trace_{trace},
          content_{content},
          find_member_{std::move(find_member)},
          scales_{scales},
          id_{id},
          process_{process},
          pending_{pending},
          events_{database, id},
          stored_contexts_{database, id} {}

    void load_calls() {
        process_.calls.reserve(process_.numbers.size());
        ChunkTable{database_, id_}.read(process_.numbers, [&](int64_t, std::span<const StoredCall> calls) {
            const bool first = process_.calls.empty();
            for (const StoredCall& call : calls) add_call(call);
            if (first) reserve_like_so_far();
        });
        const std::vector<int64_t> kinds = events_.kinds();
        // A program that ends no step has none, and is not in its first.
        if (step_ <= 0 && std::ranges::count(kinds, static_cast<int64_t>(EventKind::steps)) == 0)
            process_.step_runs.clear();
        for (const int64_t kind : kinds) {
            if (kind <= static_cast<int64_t>(last_of(EventKind{}))) load_events(static_cast<EventKind>(kind));
        }
        const NumberSet dropped = pending_.wanted - process_.numbers;
        for (const NumberSet::Run run : dropped.runs()) process_.losses.push_back(index_from(run.first));
        std::ranges::sort(process_.losses);
        process_.losses.erase(std::unique(process_.losses.begin(), process_.losses.end()), process_.losses.end());
    }

    void load_waits(CommLoader& comms) {
        for (const StoredWait& wait : pending_.waits) add_wait(wait, comms);
    }

private:
    struct KnownContext {
        int64_t number = -1;
        ContextId id = 0;
        Lane* lane = nullptr;  // it stays in place when more communicators are loaded
    };

    // The index of the first loaded call that has at least this number.
    [[nodiscard]] CallIndex index_from(CallNumber number) const {
        return static_cast<CallIndex>(process_.numbers.count_below(number));
    }

    // As Trace::add_call, without looking for the lane each time.
    void add_call(const StoredCall& call) {
        const KnownContext& known = context(call.context);
        const CallIndex index = process_.calls.append(known.id, pending_.time(call.enter_ns));
        if (known.lane != nullptr) known.lane->append(index, call.seq);
        if (call.exit_ns != no_time) process_.calls.set_exit(index, pending_.time(call.exit_ns));
        if (call.wait_ns != no_time) process_.details[index].wait_ns = pending_.time(call.wait_ns);
        if (call.returned_ns != no_time) process_.details[index].returned_ns = pending_.time(call.returned_ns);
        if (call.started_ns != no_time) process_.details[index].started_ns = pending_.time(call.started_ns);
        if (call.step != step_) {
            step_ = call.step;
            process_.step_runs.push_back({index, step_ == no_step ? std::nullopt : std::optional{step_}});
        }
    }

    const KnownContext& context(int64_t number) {
        KnownContext& recent = recent_contexts_[static_cast<uint64_t>(number) % recent_contexts_.size()];
        if (recent.number != number) recent = look_up_context(number);
        return recent;
    }

    [[gnu::noinline]] KnownContext look_up_context(int64_t number) {
        const auto [known, added] = contexts_by_number_.try_emplace(number);
        if (added) known->second = load_context(number);
        const CallContext& context = process_.contexts[known->second];
        if (context.comm == no_id) return {number, known->second};
        Member& member = trace_.comms[context.comm].members[context.member];
        return {number, known->second, context.nesting == Nesting::part ? &member.parts : &member.calls};
    }

    ContextId load_context(int64_t number) {
        scales_.count_context();
        const StoredContext stored = stored_contexts_.read(number);
        const ContextRow& row = stored.whole;
        const auto [site, stack] = content_.call_site(row.call_site);
        const auto [comm, member] = row.comm ? find_member_(*row.comm, row.member) : std::pair{no_id, 0U};
        const CallContext context{.comm = comm,
                                  .member = member,
                                  .fingerprint = content_.fingerprint(stored),
                                  .site = site,
                                  .stack = stack,
                                  .label = content_.label(row.label),
                                  .thread = row.thread,
                                  .nesting = row.nesting};
        require(!row.call_site || site != no_id || stack != no_id, "a call's site is missing");
        const uint64_t content = hash_of(context.comm, context.member, context.fingerprint, site, stack, context.label,
                                         context.thread, context.nesting);
        return intern(contexts_by_content_, content, process_.contexts, context);
    }

    // Growing would copy each lane several times, and leave much of its room unused.
    void reserve_like_so_far() {
        constexpr size_t fewest_to_judge_by = 16;
        const auto expected = [&](size_t so_far) {
            return so_far < fewest_to_judge_by ? 0 : (so_far + 2) * process_.numbers.size() / process_.calls.size();
        };
        for (const KnownContext& known : recent_contexts_) {
            if (known.lane != nullptr) known.lane->reserve(expected(known.lane->size()));
        }
        process_.details.reserve(expected(process_.details.size()));
    }

    // The calls that steps and losses may stand before: these, and the one yet to come if they reach to it.
    [[nodiscard]] NumberSet with_next_call(NumberSet calls) const {
        const bool has_no_calls = process_.numbers.empty() && process_.calls_left_out == 0;
        if (calls.end() == pending_.end_call || has_no_calls) calls.add(pending_.end_call);
        return calls;
    }

    template <typename Value>
    void for_each_event(EventKind kind, const std::function<void(CallIndex, Value)>& apply) {
        events_.read(kind, process_.numbers,
                     [&](int64_t call, std::string_view body) { apply(index_from(call), unpack<Value>(body)); });
    }

    void load_times(EventKind kind, std::optional<int64_t> CallDetail::*field) {
        for_each_event<int64_t>(kind, [&](CallIndex call, int64_t ns) {
            process_.details[call].*field = std::max(pending_.time(ns), process_.calls.enter_ns(call));
        });
    }

    void load_events(EventKind kind) {
        switch (kind) {
            case EventKind::exit:
                return for_each_event<int64_t>(
                    kind, [&](CallIndex call, int64_t ns) { process_.calls.set_exit(call, pending_.time(ns)); });
            case EventKind::wait: return load_times(kind, &CallDetail::wait_ns);
            case EventKind::returned: return load_times(kind, &CallDetail::returned_ns);
            case EventKind::started: return load_times(kind, &CallDetail::started_ns);
            case EventKind::amendment:
                return for_each_event<int64_t>(kind, [&](CallIndex call, int64_t number) { amend(call, number); });
            case EventKind::error:
                return for_each_event<CallError>(
                    kind, [&](CallIndex call, CallError error) { process_.details[call].error = std::move(error); });
            case EventKind::payload:
                return for_each_event<Payload>(
                    kind, [&](CallIndex call, Payload sums) { process_.details[call].payload = std::move(sums); });
            case EventKind::steps:
                for (const auto& [time_ns, next_call] : events_.steps_before(with_next_call(process_.numbers))) {
                    process_.steps.push_back({pending_.time(time_ns), index_from(next_call)});
                }
                return;
            case EventKind::observation: return load_observations();
            case EventKind::time_spent: return load_time_spent();
            case EventKind::source:
            case EventKind::message_error:
            case EventKind::answers:
            case EventKind::message_payload: return;
            case EventKind::loss: {
                const NumberSet& wanted = pending_.wanted;
                const NumberSet span{wanted.empty() ? 0 : wanted.at(0), wanted.end()};
                return events_.read(kind, with_next_call(span), [&](int64_t call, std::string_view) {
                    process_.losses.push_back(index_from(call));
                });
            }
        }
    }

    void load_observations() {
        for (auto& [record, next_call] : events_.observations()) {
            const auto [site, stack] = content_.call_site(record.call_site);
            process_.observations.push_back({record.kind, record.ordinal, pending_.time(record.monotonic_ns), next_call,
                                             site, stack, std::move(record.names), std::move(record.numbers)});
        }
    }

    void load_time_spent() {
        const spool::TimeSpentRecord sums = events_.time_spent().value_or(spool::TimeSpentRecord{});
        const auto bounded = [](int64_t ns) { return std::clamp<int64_t>(ns, 0, longest_time_ns / 4); };
        TimeSpent spent{bounded(sums.blocked_ns)};
        for (const auto& [rank, ns] : sums.blocked) spent.blocked.push_back({rank, bounded(ns)});
        for (const auto& [from, to, ns] : sums.stretches) {
            const auto [from_site, from_stack] = content_.call_site(from);
            const auto [to_site, to_stack] = content_.call_site(to);
            if (to_site != no_id && (from_site != no_id || from.value == 0))
                spent.stretches.push_back({{from_site, from_stack, to_site, to_stack}, bounded(ns)});
        }
        process_.time_spent = std::make_shared<const TimeSpent>(std::move(spent));
    }

    void amend(CallIndex call, int64_t context_number) {
        require(context_number >= 0, "a call's context is missing");
        const ContextId amended = context(context_number).id;
        const CallContext& was = process_.context_of(call);
        const CallContext& is = process_.contexts[amended];
        require(was.comm == is.comm && was.member == is.member && was.nesting == is.nesting,
                "a call changes its communicator");
        process_.calls.set_context(call, amended);
    }

    void add_wait(const StoredWait& stored, CommLoader& comms) {
        const auto [site, stack] = content_.call_site(stored.call_site);
        Wait& wait = process_.waits.emplace_back(Wait{stored.function,
                                                      stored.thread,
                                                      site,
                                                      pending_.time(stored.since_ns),
                                                      stored.any,
                                                      stored.incomplete,
                                                      {},
                                                      stack});
        for (const auto& [kind, peer, tag, comm, call] : stored.targets) {
            require(peer > -spool::most_ranks && peer < spool::most_ranks, "a rank waits for an impossible rank");
            const CallIndex index = call ? process_.index_of(*call) : no_id;
            if (kind == WaitKind::collective && index == no_id) {
                wait.incomplete = true;
            } else {
                const CommId on = comms.load(comm);
                wait.targets.push_back({kind, world_rank_of(peer, on), tag, on, index});
            }
        }
    }

    [[nodiscard]] int32_t world_rank_of(int32_t peer, CommId comm) const {
        const int64_t member = member_in_peer(peer);
        if (member < 0) return peer;
        return comm != no_id && member < trace_.comms[comm].size() ? trace_.comms[comm].members[member].world_rank
                                                                   : unknown_rank;
    }

    Database& database_;
    Trace& trace_;
    ContentLoader& content_;
    FindMember find_member_;
    Scales& scales_;
    ProcessId id_;
    Process& process_;
    const Pending& pending_;
    EventTable events_;
    int64_t step_ = no_step;  // of the latest call
    ContextReader stored_contexts_;
    std::array<KnownContext, 256> recent_contexts_;  // quicker than the map
    std::unordered_map<int64_t, ContextId> contexts_by_number_;
    std::unordered_map<uint64_t, ContextId> contexts_by_content_;
};

std::vector<Pending> load_facts(Database& database, const CallSet& calls, Trace& trace) {
    const CallSet stored = stored_calls(database);
    std::vector<Pending> all;
    all.reserve(stored.size());
    trace.processes.reserve(stored.size());
    for (Rows rows = database.query(LOCKSTEP_SELECT_PROCESSES "ORDER BY id"); rows.next();) {
        ProcessRow row = read_process(rows);
        require(row.id == std::ssize(all) && all.size() < stored.size(), "a process is missing");
        Pending& pending = all.emplace_back(Pending{row.clock_offset_ns, row.end_call, {}, std::move(row.waits)});
        if (row.id < std::ssize(calls)) pending.wanted = calls[row.id] & NumberSet{0, row.end_call};
        Process& process = trace.processes.emplace_back(std::move(row.facts));
        process.last_seen_ns = pending.time(process.last_seen_ns);
        process.numbers = pending.wanted & stored[row.id];
        process.calls_left_out = stored[row.id].size() - process.numbers.size();
        process.calls_dropped = row.end_call - stored[row.id].size();
        if (process.numbers.size() >= no_id) throw Error{database.path() + " has too many calls to load at once"};
    }
    return all;
}

// Processes mostly share their arguments and sites, so those stay loaded from one to the next.
class PortionLoader {
public:
    explicit PortionLoader(Database& database) : database_{database} {}

    // It lasts until the next.
    OwnCalls load(const Portion& portion, const NumberSet& calls, int64_t most_bytes) {
        constexpr size_t most_shared = 512;
        if (!content_ || trace_.fingerprints.size() + comms_.size() > most_shared) {
            trace_ = {};
            comms_.clear();
            content_.emplace(database_, trace_);
        }
        trace_.processes.clear();
        trace_.comms.clear();
        seats_.clear();
        lanes_.clear();
        ProcessRow row = read_process(database_, portion.process);
        const Pending pending{row.clock_offset_ns, row.end_call, calls};
        Process& process = trace_.processes.emplace_back(std::move(row.facts));
        process.numbers = calls;
        Scales scales{trace_, most_bytes};
        const auto find_member = [this, &portion](int64_t comm, int32_t member) {
            return std::pair{lane_of(portion.process, comm, member), 0U};
        };
        ProcessLoader{database_, trace_, *content_, find_member, scales, portion.process, process, pending}
            .load_calls();
        return {portion, trace_, seats_};
    }

private:
    CommId lane_of(ProcessId process, int64_t number, int32_t member) {
        const auto [lane, is_new] = lanes_.try_emplace({number, member}, trace_.comms.size());
        if (!is_new) return lane->second;
        auto known = comms_.find(number);
        if (known == comms_.end()) known = comms_.emplace(number, read_comm(database_, number)).first;
        const CommRow& comm = known->second;
        Rows rows = database_.query(LOCKSTEP_SELECT_MEMBERS "WHERE comm = ? AND member = ? AND process = ?",
                                    {number, member, process});
        require(rows.next(), not_a_member);
        Member own{.process = 0};
        if (std::optional<Neighbors> neighbors = read_member(rows, comm.size).neighbors)
            own.neighbors = std::make_shared<const Neighbors>(std::move(*neighbors));
        seats_.push_back({member, comm.size, comm.first_group_size, own.neighbors.get(), !comm.cartesian.dims.empty()});
        trace_.comms.push_back({.number = number,
                                .identity = comm.identity.value,
                                .world = comm.world,
                                .matchable = comm.matchable,
                                .members = {own}});
        return lane->second;
    }

    Database& database_;
    Trace trace_;
    std::optional<ContentLoader> content_;
    std::unordered_map<int64_t, CommRow> comms_;
    std::map<std::pair<int64_t, int32_t>, CommId> lanes_;
    std::vector<Seat> seats_;
};

}  // namespace

void load_portions(Database& database, std::span<const Portion> portions, int64_t most_bytes,
                   const std::function<void(const OwnCalls&)>& visit) {
    PortionLoader loader{database};
    for (const Portion& portion : portions) {
        for (NumberSet calls = portion.calls; !calls.empty();) {
            try {
                visit(loader.load(portion, calls, most_bytes));
                break;
            } catch (const TooHeavy&) {
                calls = calls & NumberSet{0, calls.at(calls.size() / 2)};
            }
        }
    }
}

Trace load_excerpt(Database& database, const CallSet& calls, const NumberSet& more_comms, const MessageSet& messages,
                   int64_t most_bytes) {
    RunRow run = read_run(database);
    Trace trace{.run_id = std::move(run.run_id),
                .command = std::move(run.command),
                .source = std::move(run.source),
                .start_unix_ns = run.start_unix_ns,
                .gaps = std::move(run.gaps)};
    const std::vector<Pending> pending = load_facts(database, calls, trace);
    ContentLoader content{database, trace};
    CommLoader comms{database, trace, content};
    comms.load_all(more_comms);

    Scales scales{trace, most_bytes};
    for (ProcessId id = 0; id < pending.size(); ++id) {
        const auto find_member = [&, id](int64_t number, int32_t member) {
            const CommId comm = comms.load(number);
            require(
                comm != no_id && member < trace.comms[comm].size() && trace.comms[comm].members[member].process == id,
                not_a_member);
            return std::pair{comm, static_cast<uint32_t>(member)};
        };
        ProcessLoader loader{database, trace, content, find_member, scales, id, trace.processes[id], pending[id]};
        loader.load_calls();
        loader.load_waits(comms);
    }
    const auto time_of = [&](ProcessId id, int64_t stored_ns) { return pending[id].time(stored_ns); };
    MessageLoader message_loader{database, trace, content, comms};
    message_loader.load(messages, time_of);
    comms.finish();
    message_loader.finish();
    load_snapshots(
        database, trace, [&](const std::vector<Site>& frames) { return content.stack(frames); }, time_of);
    return trace;
}

}  // namespace lockstep::store
