#include "store/comm_table.hpp"

#include <cstdio>

#include "model/hash.hpp"

namespace lockstep::store {
namespace {

constexpr size_t longest_made_up_name = 72;

// Processes that contradict each other about a communicator cannot share it. The later one gets one of its own.
Key private_identity(const ProcessRow& process, Key identity) { return {hash_of(identity.value, process.file.value)}; }

std::vector<int32_t> world_ranks_of(const ProcessRow& process, const spool::CommEndRecord& comm_end) {
    std::vector<spool::RankRun> runs = comm_end.world_ranks;
    const bool is_world = !comm_end.parent && comm_end.size == process.facts.world_size &&
                          comm_end.member == process.facts.rank && comm_end.first_group_size == 0;
    if (runs.empty() && is_world && comm_end.name == "MPI_COMM_WORLD")
        runs = {{0, 1, static_cast<uint32_t>(comm_end.size)}};
    std::vector<int32_t> ranks;
    for (const auto& [first, step, count] : runs) {
        if (count > comm_end.size - ranks.size()) throw Damage{"a communicator has more members than its size"};
        for (int64_t index = 0; index < count; ++index) {
            const int64_t rank = first + index * step;
            ranks.push_back(rank >= 0 && rank < spool::most_ranks ? static_cast<int32_t>(rank) : unknown_rank);
        }
    }
    return ranks;
}

std::string origin_word(const CommRow& comm) {
    constexpr const char* kind_words[] = {"comm",  "intercomm", "file", "window",  "request",
                                          "group", "nccl",      "set",  "replicas"};
    static_assert(std::size(kind_words) == static_cast<size_t>(spool::last_enumerator<CommKind>) + 1);
    if (comm.kind != CommKind::intra || comm.made_by == Op::unknown) return kind_words[static_cast<size_t>(comm.kind)];
    const std::string name = op_name(comm.made_by);
    return name.starts_with("comm_") ? name.substr(sizeof "comm") : name;
}

}  // namespace

std::optional<CommRow> CommTable::find(int32_t world, Key identity) {
    Rows row = database_.query(LOCKSTEP_SELECT_COMMS "WHERE identity = ? AND world = ?", {identity, world});
    return row.next() ? std::optional{read_comm(row)} : std::nullopt;
}

std::optional<MemberRow> CommTable::member_of(const CommRow& comm, int32_t member) {
    Rows row = database_.query(LOCKSTEP_SELECT_MEMBERS "WHERE comm = ? AND member = ?", {comm.id, member});
    return row.next() ? std::optional{read_member(row, comm.size)} : std::nullopt;
}

std::optional<CommRow> CommTable::joined(const ProcessRow& process, Key identity, std::optional<int32_t> member) {
    for (const Key key : {private_identity(process, identity), identity}) {
        std::optional<CommRow> comm = find(process.facts.world, key);
        if (!comm) continue;
        if (!member) return comm;
        if (const auto row = member_of(*comm, *member); row && row->joined && row->process == process.id) return comm;
    }
    return std::nullopt;
}

CommRow CommTable::create(const ProcessRow& process, const spool::CommEndRecord& comm_end, Key identity) {
    CommRow comm{.id = database_.number("SELECT max(id) + 1 FROM communicators").value_or(0),
                 .world = process.facts.world,
                 .identity = identity,
                 .kind = comm_end.kind,
                 .parent_seq = comm_end.parent_seq,
                 .made_by = comm_end.made_by,
                 .call_site = comm_end.call_site,
                 .matchable = identity.value == comm_end.identity.value,
                 .size = comm_end.size,
                 .first_group_size = comm_end.first_group_size,
                 .cartesian = comm_end.cartesian,
                 .description = comm_end.description};
    check_comm(comm);
    if (const auto parent = comm_end.parent ? joined(process, *comm_end.parent) : std::nullopt)
        comm.parent = parent->id;
    int32_t member = 0;
    for (const int32_t rank : world_ranks_of(process, comm_end)) {
        if (rank != unknown_rank && joins_ == nullptr) {
            write_member(database_, {comm.id, member, rank, roster_.process_with_rank(comm.world, rank)});
        }
        ++member;
    }
    return comm;
}

CommRow CommTable::join(const ProcessRow& process, const spool::CommEndRecord& comm_end) {
    CommRow comm = seat(process, comm_end);
    if (joins_ != nullptr) joins_->push_back({spool::encode(comm_end), comm.id, comm.identity});
    return comm;
}

CommRow CommTable::seat(const ProcessRow& process, const spool::CommEndRecord& comm_end) {
    if (comm_end.member < 0 || comm_end.member >= comm_end.size) throw Damage{"a rank lies outside its communicator"};
    check_neighbors(comm_end.neighbors, comm_end.size);
    for (const Key identity : {comm_end.identity, private_identity(process, comm_end.identity)}) {
        const std::optional<CommRow> known = find(process.facts.world, identity);
        CommRow comm = known ? *known : create(process, comm_end, identity);
        const std::optional<MemberRow> member = member_of(comm, comm_end.member);
        const bool taken = member && member->joined;
        if (comm.size != comm_end.size || (taken && member->process != process.id)) continue;

        // Members may name it differently. The lowest one's name stands.
        const bool renamed = !comm_end.name.empty() && comm_end.member <= comm.named_by.value_or(comm_end.member) &&
                             (comm_end.name != comm.name || comm.named_by != comm_end.member);
        if (taken && !renamed) return comm;
        if (renamed) {
            comm.name = comm_end.name;
            comm.named_by = comm_end.member;
        }
        if (comm.description.empty()) comm.description = comm_end.description;
        comm.matchable = comm.matchable && comm_end.matchable;
        if (!known || renamed || comm.description != known->description || comm.matchable != known->matchable)
            write_comm(database_, ++revision_, comm);
        changed_.insert(comm.id);
        write_member(database_, {comm.id, comm_end.member, process.facts.rank, process.id, true, comm_end.neighbors});
        return comm;
    }
    throw Damage{"a rank contradicts itself about a communicator"};
}

void CommTable::tie_members() {
    struct Tie {
        int64_t comm, member, process;
    };
    std::vector<Tie> ties;
    for (Rows rows = database_.query("SELECT comm, member, world, world_rank FROM members "
                                     "CROSS JOIN communicators ON id = comm WHERE process IS NULL");
         rows.next();) {
        const int64_t comm = rows.integer();
        const int64_t member = rows.integer();
        const auto world = static_cast<int32_t>(rows.integer());
        if (const auto process = roster_.process_with_rank(world, rows.integer()))
            ties.push_back({comm, member, *process});
    }
    for (const auto& [comm, member, process] : ties) {
        database_.run("UPDATE members SET process = ? WHERE comm = ? AND member = ?", {process, comm, member});
        database_.run("UPDATE communicators SET revision = ? WHERE id = ?", {++revision_, comm});
        changed_.insert(comm);
    }
}

// "MPI_COMM_WORLD/split3@2" was made by call #3 on the world, and its first member is world rank 2.
std::string CommTable::made_up_name(const CommRow& comm) {
    char digits[16];
    std::snprintf(digits, sizeof digits, "-%06x", static_cast<unsigned>(scramble(comm.identity.value) >> 40));
    std::string plain_name = origin_word(comm) + digits;
    Rows parent = database_.query("SELECT name, size FROM communicators WHERE id = ?", {comm.parent});
    if (comm.parent_seq == no_seq || !parent.next()) return plain_name;
    std::string name = parent.text() + "/" + origin_word(comm) + std::to_string(comm.parent_seq);
    if (parent.integer() != comm.size) {
        const auto leader =
            database_.number("SELECT world_rank FROM members WHERE comm = ? ORDER BY member", {comm.id});
        name += "@" + std::to_string(leader.value_or(0));
    }
    return name.size() <= longest_made_up_name ? name : plain_name;
}

void CommTable::make_up_names() {
    for (const int64_t id : std::exchange(changed_, {})) {
        const CommRow comm = read_comm(database_, id);
        if (!comm.named_by) database_.run("UPDATE communicators SET name = ? WHERE id = ?", {made_up_name(comm), id});
    }
}

}  // namespace lockstep::store
