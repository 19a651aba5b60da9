#include "store/trace_copy.hpp"

#include <map>

#include "store/chunk.hpp"
#include "store/comm_table.hpp"
#include "store/history.hpp"
#include "store/message_table.hpp"
#include "store/schema.hpp"

namespace lockstep::store {
namespace {

class TraceCopy {
public:
    TraceCopy(Database& source, Database& target)
        : source_{source},
          target_{target},
          run_{read_run(target)},
          roster_{target},
          comms_{target, run_.revision, roster_} {}

    void copy(std::vector<ProcessRow> processes) {
        admit(std::move(processes));
        copy_rows("SELECT * FROM parts", "INSERT OR IGNORE INTO parts VALUES(?, ?)");
        copy_rows("SELECT * FROM places", "INSERT OR IGNORE INTO places VALUES(?, ?, ?, ?, ?)");
        copy_rows("SELECT * FROM stack_frames", "INSERT OR IGNORE INTO stack_frames VALUES(?, ?, ?, ?, ?)");
        copy_process_rows("SELECT * FROM snapshots",
                          "INSERT INTO snapshots VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
        copy_rows("SELECT * FROM data", "INSERT OR IGNORE INTO data VALUES(?, ?, ?, ?)");
        copy_rows("SELECT * FROM fingerprints",
                  "INSERT OR IGNORE INTO fingerprints VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
        copy_process_rows("SELECT * FROM events", "INSERT INTO events VALUES(?, ?, ?, ?, ?, ?)");
        copy_process_rows("SELECT * FROM open_calls", "INSERT INTO open_calls VALUES(?, ?, ?)");
        copy_process_rows("SELECT process, first_context, layout, contexts, numbers, checksum, vectors FROM variants",
                          "INSERT INTO variants VALUES(NULL, ?, ?, ?, ?, ?, ?, ?)");
        copy_process_rows("SELECT * FROM message_logs", "INSERT INTO message_logs VALUES(?, ?, ?, ?, ?)");
        copy_process_rows("SELECT * FROM message_chunks", insert_message_chunk);
        copy_process_rows("SELECT * FROM limits", "INSERT INTO limits VALUES(?, ?, ?, ?, ?)");
        copy_process_rows("SELECT * FROM kept", "INSERT INTO kept VALUES(?, ?, ?)");
        copy_process_rows("SELECT * FROM uses", "INSERT INTO uses VALUES(?, ?, ?)");
        for (Rows rows = source_.query(LOCKSTEP_SELECT_COMMS "ORDER BY id"); rows.next();) copy_comm(read_comm(rows));
        copy_contexts();
        copy_chunks();
        for (auto& [old_id, process] : processes_) {
            for (StoredWait& wait : process.waits) {
                for (StoredTarget& target : wait.targets) target.comm = new_comm(target.comm, old_id);
            }
            write_process(target_, ++run_.revision, process);
        }
        comms_.tie_members();
        comms_.make_up_names();
        write_run(target_, run_);
    }

private:
    void admit(std::vector<ProcessRow> processes) {
        const int64_t shift_ns = read_run(source_).start_unix_ns - run_.start_unix_ns;
        std::map<uint64_t, int64_t> old_ids;
        for (ProcessRow& process : processes) {
            old_ids[process.file.value] = process.id;
            if (__builtin_add_overflow(process.clock_offset_ns, shift_ns, &process.clock_offset_ns)) {
                throw Damage{"a time is out of range"};
            }
        }
        for (ProcessRow& process : roster_.admit(std::move(processes))) {
            const int64_t old_id = old_ids[process.file.value];
            processes_[old_id] = std::move(process);
        }
    }

    const ProcessRow* copied(std::optional<int64_t> old_id) const {
        const auto found = old_id ? processes_.find(*old_id) : processes_.end();
        return found == processes_.end() ? nullptr : &found->second;
    }

    std::optional<int64_t> new_comm(std::optional<int64_t> old_comm, int64_t old_process) const {
        const auto found = old_comm ? comm_ids_.find({*old_comm, old_process}) : comm_ids_.end();
        return found == comm_ids_.end() ? std::nullopt : std::optional{found->second};
    }

    void copy_rows(const char* select, const char* insert) {
        for (Rows rows = source_.query(select); rows.next();) {
            static_cast<void>(target_.query_with(insert, rows.rest()).next());
        }
    }

    // For a table whose first column is the process.
    void copy_process_rows(const char* select, const char* insert) {
        for (Rows rows = source_.query(select); rows.next();) {
            std::vector<Parameter> values = rows.rest();
            const ProcessRow* process = copied(values[0].integer);
            if (process == nullptr) continue;
            values[0] = process->id;
            static_cast<void>(target_.query_with(insert, values).next());
        }
    }

    // Each member joins again, as it did in its spool.
    void copy_comm(const CommRow& comm) {
        spool::CommEndRecord comm_end{.identity = comm.identity,
                                      .kind = comm.kind,
                                      .size = comm.size,
                                      .first_group_size = comm.first_group_size,
                                      .parent_seq = comm.parent_seq,
                                      .made_by = comm.made_by,
                                      .call_site = comm.call_site,
                                      .matchable = comm.matchable,
                                      .cartesian = comm.cartesian,
                                      .description = comm.description};
        if (const auto parent = source_.number("SELECT identity FROM communicators WHERE id = ?", {comm.parent})) {
            comm_end.parent = Key{static_cast<uint64_t>(*parent)};
        }
        std::vector<MemberRow> members;
        for (Rows rows = source_.query(LOCKSTEP_SELECT_MEMBERS "WHERE comm = ? ORDER BY member", {comm.id});
             rows.next();) {
            const int32_t next = members.empty() ? 0 : members.back().member + 1;
            const MemberRow& member = members.emplace_back(read_member(rows, comm.size));
            comm_end.world_ranks.push_back({unknown_rank, 0, static_cast<uint32_t>(member.member - next)});
            comm_end.world_ranks.push_back({static_cast<int32_t>(member.world_rank.value_or(unknown_rank)), 0, 1});
        }
        for (const MemberRow& member : members) {
            const ProcessRow* process = copied(member.process);
            if (process == nullptr || !member.joined) continue;
            comm_end.member = member.member;
            comm_end.name = comm.named_by ? comm.name : "";
            comm_end.neighbors = member.neighbors;
            comm_ids_[{comm.id, member.process.value_or(0)}] = comms_.join(*process, comm_end).id;
        }
    }

    void copy_contexts() {
        for (Rows rows = source_.query(LOCKSTEP_SELECT_CONTEXTS); rows.next();) {
            ContextRow context = read_context(rows);
            const ProcessRow* process = copied(context.process);
            if (process == nullptr) continue;
            context.comm = new_comm(context.comm, context.process);
            context.process = process->id;
            write_context(target_, context);
        }
    }

    void copy_chunks() {
        const CallSet stored = stored_calls(source_);
        for (const auto& [old_id, process] : processes_) {
            ChunkTable{source_, old_id}.copy(stored.at(old_id), {target_, process.id}, run_.revision);
        }
    }

    Database& source_;
    Database& target_;
    RunRow run_;
    Roster roster_;
    CommTable comms_;
    std::map<int64_t, ProcessRow> processes_;                  // by their old ids
    std::map<std::pair<int64_t, int64_t>, int64_t> comm_ids_;  // by the old ids of the communicator and a member
};

}  // namespace

void copy_processes(Database& source, std::vector<ProcessRow> processes, Database& target) {
    Transaction transaction{target, Transaction::Kind::write};
    TraceCopy{source, target}.copy(std::move(processes));
    transaction.commit();
}

}  // namespace lockstep::store
