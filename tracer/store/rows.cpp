#include "store/rows.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

#include "model/text.hpp"
#include "store/chunk.hpp"

namespace lockstep::store {
namespace {

using spool::most_ranks;

constexpr size_t seal_bytes = 4;
constexpr std::string_view ending_names[] = {"running", "exited", "aborted", "crashed", "killed", "guard", "unknown"};
static_assert(std::size(ending_names) == static_cast<size_t>(spool::last_enumerator<EndKind>) + 1);
constexpr std::string_view memory_names[] = {"", "host", "pinned", "managed", "cuda"};
static_assert(std::size(memory_names) == static_cast<size_t>(spool::last_enumerator<Memory>) + 1);

std::string seal_of(std::string_view body) { return spool::encode(Key{spool::checksum(body)}).substr(0, seal_bytes); }

int32_t small(Rows& row, int32_t least = std::numeric_limits<int32_t>::min(),
              int32_t most = std::numeric_limits<int32_t>::max()) {
    return static_cast<int32_t>(row.integer(least, most));
}

int32_t rank_count(Rows& row) {
    const int64_t count = row.integer(0, largest_number);
    if (count > most_ranks) throw Damage{"it has more ranks than the limit of " + std::to_string(most_ranks)};
    return static_cast<int32_t>(count);
}

EndKind ending_named(std::string_view name) {
    const auto* found = std::ranges::find(ending_names, name);
    if (found == std::end(ending_names)) throw Damage{"a process has an unknown ending"};
    return static_cast<EndKind>(found - ending_names);
}

// What the view of calls says about one side.
struct BufferColumns {
    explicit BufferColumns(const Buffer* buffer) {
        if (buffer == nullptr) return;
        if (const auto lengths = buffer->shape()) shape = shape_text(*lengths);
        if (buffer->dtype() != Dtype::unknown) dtype = numpy_name(buffer->dtype());
        if (buffer->device.memory != Memory::unknown) {
            device = device_name(buffer->device);
            memory = memory_names[static_cast<size_t>(buffer->device.memory)];
        }
        count = buffer->total_count();
        bytes = buffer->bytes();
    }
    std::optional<std::string> shape, dtype, device, memory;
    std::optional<int64_t> count, bytes;
};

}  // namespace

std::string seal(std::string body) {
    body += seal_of(body);
    return body;
}

std::string_view unseal(std::string_view sealed) {
    const std::string_view body = sealed.substr(0, sealed.size() - std::min(sealed.size(), seal_bytes));
    if (sealed.substr(body.size()) != seal_of(body)) throw Damage{"a record does not match its checksum"};
    return body;
}

void copy_facts(const Process& from, Process& to) {
    const auto facts = [](auto& x) {
        return std::tie(x.world, x.rank, x.world_size, x.pid, x.host, x.clock, x.program, x.library, x.visible_devices,
                        x.imported, x.exits_known, x.times_known, x.threads_call, x.busy_threads, x.ending,
                        x.last_seen_ns, x.gaps);
    };
    facts(to) = facts(from);
}

ProcessRow read_process(Rows& row) {
    ProcessRow process{.id = row.integer(0, no_id - 1)};
    row.integer();
    process.file = row.key();
    process.launch = row.text();
    Process& facts = process.facts;
    facts.world = small(row, 0, most_ranks);
    facts.rank = small(row, 0, most_ranks - 1);
    facts.world_size = rank_count(row);
    facts.pid = row.integer();
    facts.host = row.text();
    facts.clock = row.key().value;
    process.clock_offset_ns = row.integer(-longest_time_ns, longest_time_ns);
    facts.program = row.text();
    facts.library = row.text();
    facts.visible_devices = row.text();
    for (bool* flag : {&facts.imported, &facts.exits_known, &facts.times_known, &facts.threads_call})
        *flag = row.flag();
    facts.busy_threads = row.key().value;
    facts.ending = {ending_named(row.bytes()), small(row)};
    facts.last_seen_ns = row.integer(-longest_time_ns, longest_time_ns);
    process.first_call = row.integer(0, largest_number);
    process.end_call = row.integer(process.first_call, largest_number);
    process.waits = unpack<std::vector<StoredWait>>(row.bytes());
    facts.gaps = unpack<std::vector<Gap>>(row.bytes());
    process.bookmark = row.text();
    return process;
}

ProcessRow read_process(Database& database, int64_t id) {
    Rows row = database.query(LOCKSTEP_SELECT_PROCESSES "WHERE id = ?", {id});
    if (!row.next()) throw Damage{"a process is missing"};
    return read_process(row);
}

void write_process(Database& database, int64_t revision, const ProcessRow& process) {
    const Process& facts = process.facts;
    // clang-format off
    database.run("REPLACE INTO processes VALUES(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
                 {process.id, revision, process.file, exact_text(process.launch), facts.world, facts.rank, facts.world_size,
                  facts.pid, facts.host, facts.clock, process.clock_offset_ns, facts.program, facts.library,
                  facts.visible_devices, facts.imported, facts.exits_known, facts.times_known, facts.threads_call,
                  Key{facts.busy_threads}, ending_names[static_cast<size_t>(facts.ending.kind)], facts.ending.code,
                  facts.last_seen_ns, process.first_call, process.end_call, Blob{pack(process.waits)},
                  Blob{pack(facts.gaps)}, Blob{process.bookmark}});
    // clang-format on
}

void check_comm(const CommRow& comm) {
    const auto& [dims, periods] = comm.cartesian;
    const auto possible = [](int32_t length) { return length >= 0 && length <= most_ranks; };
    if (!possible(comm.size) || comm.first_group_size < 0 || comm.first_group_size > comm.size ||
        comm.parent_seq < no_seq || comm.parent_seq > largest_number || dims.size() != periods.size() ||
        !std::ranges::all_of(dims, possible)) {
        throw Damage{"a communicator has an impossible size or topology"};
    }
}

void check_neighbors(const std::optional<Neighbors>& neighbors, int32_t comm_size) {
    if (!neighbors) return;
    const auto outside = [&](int32_t rank) { return rank < unknown_rank || rank >= comm_size; };
    if (std::ranges::any_of(neighbors->sources, outside) || std::ranges::any_of(neighbors->destinations, outside)) {
        throw Damage{"a rank has a neighbour outside its communicator"};
    }
}

CommRow read_comm(Rows& row) {
    const int64_t id = row.integer(0, largest_number);
    row.integer();
    CommRow comm{.id = id,
                 .world = small(row, 0, most_ranks),
                 .identity = row.key(),
                 .kind = row.enumerator<CommKind>(),
                 .name = row.text(),
                 .named_by = row.optional_integer(),
                 .parent = row.optional_integer(),
                 .parent_seq = row.integer(),
                 .made_by = row.enumerator<Op>(),
                 .call_site = row.optional_key(),
                 .matchable = row.flag(),
                 .size = rank_count(row),
                 .first_group_size = small(row),
                 .cartesian = unpack<std::optional<spool::Cartesian>>(row.bytes()).value_or(spool::Cartesian{}),
                 .description = row.text()};
    check_comm(comm);
    return comm;
}

std::optional<CommRow> find_comm(Database& database, int64_t id) {
    Rows row = database.query(LOCKSTEP_SELECT_COMMS "WHERE id = ?", {id});
    return row.next() ? std::optional{read_comm(row)} : std::nullopt;
}

CommRow read_comm(Database& database, int64_t id) {
    std::optional<CommRow> comm = find_comm(database, id);
    if (!comm) throw Damage{"a communicator is missing"};
    return std::move(*comm);
}

void write_comm(Database& database, int64_t revision, const CommRow& comm) {
    const auto cartesian = comm.cartesian.dims.empty() ? std::nullopt : std::optional{comm.cartesian};
    database.run("REPLACE INTO communicators VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 {comm.id, revision, comm.world, comm.identity, comm.kind, comm.name, comm.named_by, comm.parent,
                  comm.parent_seq, comm.made_by, comm.call_site, comm.matchable, comm.size, comm.first_group_size,
                  Blob{pack(cartesian)}, null_if_empty(comm.description)});
}

MemberRow read_member(Rows& row, int32_t comm_size) {
    MemberRow member{.comm = row.integer(),
                     .member = small(row, 0, comm_size - 1),
                     .world_rank = row.optional_integer(),
                     .process = row.optional_integer(),
                     .joined = row.flag(),
                     .neighbors = unpack<std::optional<Neighbors>>(row.bytes())};
    if (const int64_t rank = member.world_rank.value_or(0); rank < 0 || rank >= most_ranks) {
        throw Damage{"a communicator's member has an impossible rank"};
    }
    check_neighbors(member.neighbors, comm_size);
    return member;
}

void write_member(Database& database, const MemberRow& member) {
    database.run(
        "REPLACE INTO members VALUES(?, ?, ?, ?, ?, ?)",
        {member.comm, member.member, member.world_rank, member.process, member.joined, Blob{pack(member.neighbors)}});
}

ContextRow read_context(Rows& row) {
    return {.process = row.integer(),
            .number = row.integer(0, largest_number),
            .comm = row.optional_integer(),
            .member = small(row, 0),
            .fingerprint = row.key(),
            .call_site = row.optional_key(),
            .label = row.text(),
            .thread = static_cast<uint32_t>(row.integer(0, no_id)),
            .nesting = row.enumerator<Nesting>()};
}

ContextRow read_context(Database& database, int64_t process, int64_t number) {
    Rows row = database.query(LOCKSTEP_SELECT_CONTEXTS "WHERE process = ? AND number = ?", {process, number});
    if (!row.next()) throw Damage{"a call's context is missing"};
    return read_context(row);
}

void write_context(Database& database, const ContextRow& context) {
    database.run("INSERT INTO contexts VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 {context.process, context.number, context.comm, context.member, context.fingerprint, context.call_site,
                  null_if_empty(context.label), context.thread, context.nesting});
}

Path path_of(const std::optional<Site>& site, const std::vector<Site>& stack) {
    std::vector<const Site*> frames;
    frames.reserve(stack.size());
    for (const Site& frame : stack) frames.push_back(&frame);
    return lockstep::path_of(site ? &*site : nullptr, frames);
}

std::optional<ResolvedCallSite> read_call_site(Database& database, Key key) {
    Rows row = database.query("SELECT body FROM places WHERE key = ?", {key});
    return row.next() ? std::optional{unpack<ResolvedCallSite>(row.bytes())} : std::nullopt;
}

void write_call_site(Database& database, Key key, const ResolvedCallSite& call_site) {
    const std::string location = call_site.site ? call_site.site->location() : "";
    const std::string function = call_site.site ? call_site.site->function : "";
    const std::string path = path_of(call_site.site, call_site.stack).text();
    database.run("INSERT OR IGNORE INTO places VALUES(?, ?, ?, ?, ?)",
                 {key, null_if_empty(location), null_if_empty(function), null_if_empty(path), Blob{pack(call_site)}});
}

std::string read_part(Database& database, Key key) {
    Rows row = database.query("SELECT body FROM parts WHERE key = ?", {key});
    if (!row.next()) throw Damage{"a datatype or a count vector is missing"};
    return std::string{unseal(row.bytes())};
}

void write_part(Database& database, Key key, std::string body) {
    database.run("INSERT OR IGNORE INTO parts VALUES(?, ?)", {key, Blob{seal(std::move(body))}});
}

std::string read_fingerprint(Database& database, Key key) {
    Rows row = database.query("SELECT body FROM fingerprints WHERE key = ?", {key});
    if (!row.next()) throw Damage{"a call's arguments are missing"};
    return std::string{unseal(row.bytes())};
}

void write_fingerprint(Database& database, Key key, const Fingerprint& fingerprint, std::string body) {
    const BufferColumns input{fingerprint.primary()};
    const BufferColumns recv{fingerprint.recv ? &*fingerprint.recv : nullptr};
    const std::string module = fingerprint.subject ? fingerprint.subject->text() : "";
    // The column's affinity turns a root's digits into a number, and leaves "MPI_ROOT" as it is.
    database.run("INSERT OR IGNORE INTO fingerprints VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 {key, op_name(fingerprint.op, fingerprint.form), input.shape, input.dtype, input.device, input.count,
                  input.bytes, recv.shape, recv.dtype, recv.device, recv.count,
                  null_if_empty(root_text(fingerprint.root)), null_if_empty(reduce_op_name(fingerprint.reduce_op)),
                  fingerprint.in_place, input.memory, Blob{seal(std::move(body))}, null_if_empty(module)});
}

}  // namespace lockstep::store
