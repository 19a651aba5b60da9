#include "store/loader.hpp"

#include <algorithm>
#include <set>

#include "model/hash.hpp"
#include "model/intern.hpp"
#include "store/schema.hpp"
#include "store/steps.hpp"

namespace lockstep::store {
namespace {

// Members with no row take memory but no room in the file, so a small file could otherwise ask for any amount.
constexpr int64_t most_absent_members = int64_t{1} << 22;
constexpr int deepest_ancestry = 1 << 16;

void require(bool condition, const char* damage) {
    if (!condition) throw Damage{damage};
}

}  // namespace

int64_t Loader::Numbering::time(int64_t stored_ns) const {
    int64_t time_ns = 0;
    require(!__builtin_add_overflow(stored_ns, clock_offset_ns, &time_ns) && time_ns >= -longest_time_ns &&
                time_ns <= longest_time_ns,
            "a time is out of range");
    return time_ns;
}

Loader::Outcome Loader::catch_up(const Progress& progress) {
    RunRow run = read_run(database_);
    if (run.revision == revision_) return Outcome::unchanged;
    if (revision_ < 0) {
        const int64_t count = database_.number("SELECT count(*) FROM processes").value_or(0);
        trace_.processes.reserve(count);
        numberings_.reserve(count);
    }
    std::vector<Change> changed;
    for (Rows rows = database_.query(LOCKSTEP_SELECT_PROCESSES "WHERE revision > ? ORDER BY id", {revision_});
         rows.next();) {
        ProcessRow row = read_process(rows);
        if (outdated(row)) return Outcome::outdated;
        load_facts(row);
        changed.push_back(
            {static_cast<ProcessId>(row.id), row.first_call, row.end_call, row.bookmark.empty(), std::move(row.waits)});
    }
    if (run.revision < revision_) return Outcome::outdated;

    trace_.run_id = std::move(run.run_id);
    trace_.command = std::move(run.command);
    trace_.source = std::move(run.source);
    trace_.start_unix_ns = run.start_unix_ns;
    trace_.gaps = std::move(run.gaps);

    // A call takes at least a byte, so the file's size bounds what may be allocated.
    const int64_t file_bytes =
        database_.number("PRAGMA page_count").value_or(0) * database_.number("PRAGMA page_size").value_or(0);
    int64_t calls_expected = 0;
    for (const Change& change : changed) {
        CallLog& calls = trace_.processes[change.id].calls;
        const int64_t count = change.end_call - numberings_[change.id].first_call;
        calls_expected += count - calls.size();
        require(count >= calls.size() && calls_expected <= file_bytes, "a process has an impossible number of calls");
        if (calls.empty()) calls.reserve(count);
    }
    load_comms();
    for (const Change& change : changed) load_contexts(change.id, change.finished);
    load_chunks(calls_expected, progress);
    for (const Change& change : changed) {
        const Numbering& numbering = numberings_[change.id];
        require(trace_.processes[change.id].calls.size() == change.end_call - numbering.first_call,
                "some calls are missing");
        if (revision_ < 0) load_details(change.id, change.first_call, change.end_call);
        load_steps(change.id);
        load_waits(change);
    }
    revision_ = run.revision;
    return Outcome::changed;
}

// Dropping calls renumbers all the others, so a live reader keeps them until they are a good part of what it holds.
bool Loader::outdated(const ProcessRow& row) const {
    if (row.id >= std::ssize(numberings_)) return false;
    const int64_t dropped = row.first_call - numberings_[row.id].first_call;
    const bool ended = row.facts.ending.kind != EndKind::running;
    return dropped < 0 || dropped > (ended ? 0 : trace_.processes[row.id].calls.size() / 3);
}

void Loader::load_facts(const ProcessRow& row) {
    require(row.id <= std::ssize(numberings_), "a process is missing");
    if (row.id == std::ssize(numberings_)) {
        trace_.processes.emplace_back();
        numberings_.push_back({.first_call = row.first_call, .clock_offset_ns = row.clock_offset_ns});
    }
    Process& process = trace_.processes[row.id];
    copy_facts(row.facts, process);
    process.last_seen_ns = numberings_[row.id].time(row.facts.last_seen_ns);
}

CommId Loader::comm_id(std::optional<int64_t> stored) const {
    if (!stored) return no_id;
    const auto found = std::ranges::lower_bound(stored_comm_ids_, *stored);
    return found != stored_comm_ids_.end() && *found == *stored ? found - stored_comm_ids_.begin() : no_id;
}

void Loader::load_comms() {
    std::vector<std::pair<CommId, std::optional<int64_t>>> parents;
    int64_t absent_members = 0;
    for (Rows rows = database_.query(LOCKSTEP_SELECT_COMMS "WHERE revision > ? ORDER BY id", {revision_});
         rows.next();) {
        CommRow row = read_comm(rows);
        if (stored_comm_ids_.empty() || row.id > stored_comm_ids_.back()) {
            absent_members += row.size;
            require(absent_members <= most_absent_members, "more than 4,194,304 members of communicators are unknown");
            stored_comm_ids_.push_back(row.id);
            trace_.comms.emplace_back().members.resize(row.size);
        }
        const CommId id = comm_id(row.id);
        require(id != no_id && trace_.comms[id].size() == row.size, "a communicator changed while it was read");
        Comm& comm = trace_.comms[id];
        comm.number = row.id;
        comm.identity = row.identity.value;
        comm.world = row.world;
        comm.kind = row.kind;
        comm.name = row.name.empty() ? "comm " + std::to_string(row.id) : std::move(row.name);
        comm.parent_seq = row.parent_seq;
        comm.site = content_.place(row.place).site;
        comm.matchable = row.matchable;
        comm.first_group_size = row.first_group_size;
        comm.cartesian_dims = std::move(row.cartesian.dims);
        comm.cartesian_periods = std::move(row.cartesian.periods);
        load_members(id, absent_members);
        parents.emplace_back(id, row.parent);
    }
    for (const auto& [id, parent] : parents) trace_.comms[id].parent = comm_id(parent);
    for (const auto& entry : parents) check_ancestry(entry.first);
}

void Loader::load_members(CommId id, int64_t& absent_members) {
    Comm& comm = trace_.comms[id];
    for (Rows rows = database_.query(LOCKSTEP_SELECT_MEMBERS "WHERE comm = ?", {stored_id(id)}); rows.next();) {
        MemberRow row = read_member(rows, comm.size());
        Member& member = comm.members[row.member];
        const int64_t process = row.process.value_or(no_id);
        require(!row.process || (process >= 0 && process < std::ssize(trace_.processes)),
                "a communicator's member is an unknown process");
        require(member.process == process || (member.calls.empty() && member.parts.empty()),
                "a communicator changed while it was read");
        member.process = static_cast<ProcessId>(process);
        member.world_rank = static_cast<int32_t>(row.world_rank.value_or(unknown_rank));
        if (row.process) {
            const Process& owner = trace_.processes[process];
            require(owner.world == comm.world && owner.rank == member.world_rank,
                    "a communicator's member has another process's rank");
        }
        if (row.neighbors) member.neighbors = std::make_shared<const Neighbors>(std::move(*row.neighbors));
        --absent_members;
    }
}

// A circle needs a parent that comes after its child, which only imports have.
void Loader::check_ancestry(CommId id) const {
    if (trace_.comms[id].parent < id) return;
    for (int depth = 0; id != no_id; id = trace_.comms[id].parent) {
        require(++depth <= deepest_ancestry, "a communicator descends from itself");
    }
}

void Loader::load_contexts(ProcessId id, bool finished) {
    Numbering& numbering = numberings_[id];
    const int64_t next = numbering.first_context + std::ssize(numbering.contexts);
    for (Rows rows =
             database_.query(LOCKSTEP_SELECT_CONTEXTS "WHERE process = ? AND number >= ? ORDER BY number", {id, next});
         rows.next();) {
        const ContextRow row = read_context(rows);
        if (numbering.contexts.empty()) numbering.first_context = row.number;
        require(row.number == numbering.first_context + std::ssize(numbering.contexts), "a call's context is missing");
        const auto [site, stack] = content_.place(row.place);
        const CallContext context{.comm = comm_id(row.comm),
                                  .member = row.comm ? static_cast<uint32_t>(row.member) : 0,
                                  .fingerprint = content_.fingerprint(row.fingerprint),
                                  .site = site,
                                  .stack = stack,
                                  .label = content_.label(row.label),
                                  .thread = row.thread,
                                  .nesting = row.nesting};
        require(!row.place || site != no_id || stack != no_id, "a call's site is missing");
        require(!row.comm || (context.comm != no_id && row.member < trace_.comms[context.comm].size() &&
                              trace_.comms[context.comm].members[row.member].process == id),
                "a call is on a communicator that its rank does not belong to");
        const uint64_t content = hash_of(context.comm, context.member, context.fingerprint, site, stack, context.label,
                                         context.thread, context.nesting);
        numbering.contexts.push_back(
            intern(numbering.contexts_by_content, content, trace_.processes[id].contexts, context));
    }
    if (finished) numbering.contexts_by_content = decltype(numbering.contexts_by_content){};
}

void Loader::load_chunks(int64_t calls_expected, const Progress& progress) {
    // The first reading walks the index. Later ones go straight to the new rows and sort those.
    Rows rows =
        revision_ < 0
            ? database_.query(LOCKSTEP_SELECT_CHUNKS "ORDER BY process, first_call")
            : database_.query(LOCKSTEP_SELECT_CHUNKS "WHERE revision > ? ORDER BY +process, first_call", {revision_});
    Chunk chunk;
    for (int64_t chunks = 0, calls = 0; rows.next(); calls += std::ssize(chunk.calls)) {
        if (progress && ++chunks % 1024 == 0 && calls < calls_expected) {
            progress("Loading", static_cast<double>(calls) / static_cast<double>(calls_expected));
        }
        const int64_t previous_process = chunk.process;
        read_chunk(rows, chunk);
        if (revision_ < 0 && chunk.process != previous_process) trim(previous_process);
        apply(chunk);
        if (revision_ >= 0) load_details(chunk.process, chunk.first_call, chunk.end_call());
    }
}

// Frees what only a growing process needs, while the next processes can still make use of that memory.
void Loader::trim(ProcessId id) {
    if (id >= trace_.processes.size() || trace_.processes[id].ending.kind == EndKind::running) return;
    std::set<std::pair<CommId, uint32_t>> members;
    for (const CallContext& context : trace_.processes[id].contexts) {
        if (context.comm != no_id) members.emplace(context.comm, context.member);
    }
    for (const auto& [comm, member] : members) {
        // A copy has no spare capacity.
        Lane& lane = trace_.comms[comm].members[member].calls;
        lane = Lane{lane};
    }
}

// A chunk comes again when a call in it returns, or when it has grown.
void Loader::apply(const Chunk& chunk) {
    require(chunk.process < std::ssize(numberings_), "some calls are of an unknown process");
    const Numbering& numbering = numberings_[chunk.process];
    Process& process = trace_.processes[chunk.process];
    const int64_t first = chunk.first_call - numbering.first_call;
    require(first >= 0 && first <= process.calls.size(), "some calls are missing");
    require(revision_ >= 0 || first == process.calls.size(), "some calls are there twice");
    auto index = static_cast<CallIndex>(first);
    for (const StoredCall& call : chunk.calls) {
        const auto number = static_cast<uint64_t>(call.context - numbering.first_context);
        require(number < numbering.contexts.size(), "a call's context is missing");
        const ContextId context = numbering.contexts[number];
        if (index == process.calls.size()) {
            trace_.add_call(chunk.process, context, call.seq, numbering.time(call.enter_ns));
        } else if (const CallContext& was = process.context_of(index), &is = process.contexts[context];
                   was.comm == is.comm && was.member == is.member && was.nesting == is.nesting) {
            process.calls.set_context(index, context);
        }
        if (call.exit_ns) process.calls.set_exit(index, numbering.time(*call.exit_ns));
        if (call.wait_ns) process.details[index].wait_ns = numbering.time(*call.wait_ns);
        ++index;
    }
}

void Loader::load_details(ProcessId id, int64_t first_call, int64_t end_call) {
    for (Rows rows = database_.query("SELECT call, payload, error_class NOT NULL, error_class, error_code, error "
                                     "FROM details WHERE process = ? AND call >= ? AND call < ?",
                                     {id, first_call, end_call});
         rows.next();) {
        const int64_t call = rows.integer(first_call, end_call - 1);
        CallDetail& detail = trace_.processes[id].details[call - numberings_[id].first_call];
        if (const std::string_view payload = rows.bytes(); !payload.empty()) detail.payload = unpack<Payload>(payload);
        if (rows.flag()) {
            detail.error = {rows.enumerator<ErrorClass>(), static_cast<int32_t>(rows.integer()), rows.text()};
        }
    }
}

void Loader::load_steps(ProcessId id) {
    Numbering& numbering = numberings_[id];
    Process& process = trace_.processes[id];
    for (Rows rows =
             database_.query("SELECT number, marks FROM steps WHERE process = ? AND number >= ? ORDER BY number",
                             {id, numbering.next_step});
         rows.next();) {
        numbering.next_step = rows.integer(0, largest_number) + 1;
        for (const auto& [time_ns, next_call] : unpack<std::vector<StoredStep>>(rows.bytes())) {
            require(next_call >= numbering.first_call && next_call <= numbering.first_call + process.calls.size(),
                    "a step lies outside the calls");
            process.steps.push_back(
                {numbering.time(time_ns), static_cast<CallIndex>(next_call - numbering.first_call)});
        }
    }
}

void Loader::load_waits(const Change& change) {
    const Numbering& numbering = numberings_[change.id];
    Process& process = trace_.processes[change.id];
    process.waits.clear();
    for (const StoredWait& stored : change.waits) {
        Wait& wait = process.waits.emplace_back(Wait{stored.function, stored.thread, content_.place(stored.place).site,
                                                     numbering.time(stored.since_ns), stored.any, stored.incomplete});
        for (const auto& [kind, peer, tag, comm, call] : stored.targets) {
            require(peer >= unknown_rank && peer < spool::most_ranks, "a rank waits for an impossible rank");
            const bool has_call = call && *call >= numbering.first_call && *call < change.end_call;
            if (kind == WaitKind::collective && !has_call) {
                wait.incomplete = true;
                continue;
            }
            wait.targets.push_back({kind, peer, tag, comm_id(comm),
                                    has_call ? static_cast<CallIndex>(*call - numbering.first_call) : no_id});
        }
    }
}

}  // namespace lockstep::store
