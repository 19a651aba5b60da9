#include "store/comm_loader.hpp"

#include <algorithm>

namespace lockstep::store {
namespace {

// Members with no row take memory but no room in the file, so a small file could otherwise ask for any amount.
constexpr int64_t most_absent_members = int64_t{1} << 22;

}  // namespace

CommId CommLoader::load(std::optional<int64_t> number) {
    if (!number) return no_id;
    if (const auto known = ids_.find(*number); known != ids_.end()) return known->second;
    std::optional<CommRow> row = find_comm(database_, *number);
    return row ? add(std::move(*row)) : no_id;
}

void CommLoader::load_all(const NumberSet& numbers) {
    for (const auto [first, end] : numbers.runs()) {
        for (Rows rows = database_.query(LOCKSTEP_SELECT_COMMS "WHERE id >= ? AND id < ?", {first, end});
             rows.next();) {
            if (CommRow row = read_comm(rows); !ids_.contains(row.id)) add(std::move(row));
        }
    }
}

CommId CommLoader::add(CommRow row) {
    absent_members_ += row.size;
    if (absent_members_ > most_absent_members) throw Damage{"more than 4,194,304 members of communicators are unknown"};
    Comm& comm = trace_.comms.emplace_back(
        Comm{.number = row.id,
             .identity = row.identity.value,
             .world = row.world,
             .kind = row.kind,
             .name = row.name.empty() ? "comm " + std::to_string(row.id) : std::move(row.name),
             .description = std::move(row.description),
             .parent_seq = row.parent_seq,
             .site = content_.call_site(row.call_site).site,
             .matchable = row.matchable,
             .members = std::vector<Member>(row.size),
             .first_group_size = row.first_group_size,
             .cartesian_dims = std::move(row.cartesian.dims),
             .cartesian_periods = std::move(row.cartesian.periods)});
    load_members(comm);
    parents_.push_back(row.parent);
    return ids_[row.id] = static_cast<CommId>(trace_.comms.size() - 1);
}

void CommLoader::load_members(Comm& comm) {
    for (Rows rows = database_.query(LOCKSTEP_SELECT_MEMBERS "WHERE comm = ?", {comm.number}); rows.next();) {
        MemberRow row = read_member(rows, comm.size());
        Member& member = comm.members[row.member];
        member.world_rank = static_cast<int32_t>(row.world_rank.value_or(unknown_rank));
        if (row.process) {
            if (*row.process < 0 || *row.process >= std::ssize(trace_.processes)) {
                throw Damage{"a communicator's member is an unknown process"};
            }
            member.process = static_cast<ProcessId>(*row.process);
            const Process& owner = trace_.processes[member.process];
            if (owner.world != comm.world || owner.rank != member.world_rank) {
                throw Damage{"a communicator's member has another process's rank"};
            }
        }
        if (row.neighbors) member.neighbors = std::make_shared<const Neighbors>(std::move(*row.neighbors));
        --absent_members_;
    }
}

void CommLoader::finish() {
    // The list grows on the way.
    for (CommId id = 0; id < trace_.comms.size(); ++id) {
        const CommId parent = load(parents_[id]);
        trace_.comms[id].parent = parent;
    }
    check_ancestry();
    if (!std::ranges::is_sorted(trace_.comms, {}, &Comm::number)) sort();
}

void CommLoader::check_ancestry() const {
    // Each walk marks its way up, and ends where an earlier one has been.
    std::vector<CommId> walked_from(trace_.comms.size(), no_id);
    for (CommId start = 0; start < walked_from.size(); ++start) {
        CommId id = start;
        for (; id != no_id && walked_from[id] == no_id; id = trace_.comms[id].parent) walked_from[id] = start;
        if (id != no_id && walked_from[id] == start) throw Damage{"a communicator descends from itself"};
    }
}

void CommLoader::sort() {
    std::ranges::sort(trace_.comms, {}, &Comm::number);
    std::vector<CommId> new_ids(trace_.comms.size());
    for (CommId id = 0; id < new_ids.size(); ++id) new_ids[std::exchange(ids_.at(trace_.comms[id].number), id)] = id;
    const auto renumber = [&](CommId& id) {
        if (id != no_id) id = new_ids[id];
    };
    for (Comm& comm : trace_.comms) renumber(comm.parent);
    for (Process& process : trace_.processes) {
        for (CallContext& context : process.contexts) renumber(context.comm);
        for (Wait& wait : process.waits) {
            for (WaitTarget& target : wait.targets) renumber(target.comm);
        }
    }
}

}  // namespace lockstep::store
