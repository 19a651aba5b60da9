#include "store/lender.hpp"

#include <algorithm>

#include "store/bookmark.hpp"
#include "store/checker_tables.hpp"
#include "store/chunk.hpp"
#include "store/events.hpp"
#include "store/loan_rows.hpp"
#include "store/schema.hpp"

namespace lockstep::store {
namespace {

int64_t revision_of(Database& database, int64_t process) {
    return database.number("SELECT revision FROM processes WHERE id = ?", {process}).value_or(-1);
}

}  // namespace

// Writes the rows of one process that has come back.
class Lender::Return {
public:
    Return(const FoldTables& tables, int64_t process, Loan& loan, bool new_snapshot)
        : tables_{tables}, database_{tables.database}, before_{read_process(database_, process)}, loan_{loan} {
        for (const auto& [comm, member] : loan.seats) comm_ids_[comm] = comm;
        if (loan.is_fresh) return;
        static_cast<void>(ChunkTable{database_, process}.take_tail());
        database_.run("DELETE FROM open_calls WHERE process = ?", {process});
        database_.run("DELETE FROM message_chunks WHERE process = ?", {process});
        database_.run("DELETE FROM events WHERE process = ? AND kind = ?", {process, EventKind::observation});
        if (new_snapshot) database_.run("DELETE FROM snapshots WHERE process = ?", {process});
    }

    void take(LoanRow kind, std::span<Parameter> values) {
        constexpr size_t comm_of_context = 2, id_of_chunk = 0, revision_of_process = 1;
        if (kind == LoanRow::join) return join(values);
        if (kind == LoanRow::contexts) values[comm_of_context] = comm_id(values[comm_of_context]);
        if (kind == LoanRow::chunks && values[id_of_chunk].integer > 0) values[id_of_chunk] = ++tables_.revision;
        if (kind == LoanRow::processes) values[revision_of_process] = ++tables_.revision;
        insert_row(database_, kind, values);
        if (kind == LoanRow::processes) finish();
    }

private:
    // Communicators are put together here, in the same order as without helpers.
    void join(std::span<const Parameter> values) {
        const CommRow comm = tables_.comms.join(before_, spool::decode<spool::CommEndRecord>(values[0].bytes));
        comm_ids_[values[1].integer] = comm.id;
        // It contradicts a process of another helper's, and so has a communicator that its rows of `uses` do not name.
        if (comm.identity.value != static_cast<uint64_t>(values[2].integer))
            note_uses(database_, before_.id, largest_number, {comm.identity});
    }

    [[nodiscard]] std::optional<int64_t> comm_id(const Parameter& in_scratch) const {
        const auto found =
            in_scratch.type == Parameter::Type::null ? comm_ids_.end() : comm_ids_.find(in_scratch.integer);
        return found == comm_ids_.end() ? std::nullopt : std::optional{found->second};
    }

    void finish() {
        ProcessRow process = read_process(database_, before_.id);
        loan_.calls.add(before_.end_call, process.end_call);
        loan_.is_back = true;
        for (StoredWait& wait : process.waits) {
            for (StoredTarget& target : wait.targets) target.comm = comm_id(target.comm);
        }
        if (!process.waits.empty()) write_process(database_, tables_.revision, process);
    }

    const FoldTables& tables_;
    Database& database_;
    ProcessRow before_;
    Loan& loan_;
    std::unordered_map<int64_t, int64_t> comm_ids_;  // by those in the scratch trace
};

Lender::Lender(Database& database, std::span<const FoldTask> tasks) : database_{database}, tasks_{tasks} {
    const CallSet stored = stored_calls(database);
    const CheckerState state = checker_state_in(read_checker_bytes(database)).value_or(CheckerState{});
    loans_.resize(stored.size());
    for (size_t process = 0; process < stored.size(); ++process) {
        const bool is_known = process < std::min(state.read.size(), state.unjudged.size());
        loans_[process].calls =
            stored[process] - (is_known ? NumberSet{0, state.read[process]} - state.unjudged[process] : NumberSet{});
    }
    for (Rows rows = database.query("SELECT process, comm, member FROM members WHERE joined"); rows.next();) {
        Loan& loan = loans_[rows.integer(0, std::ssize(loans_) - 1)];
        loan.seats.push_back({rows.integer(), rows.integer()});
    }
}

void Lender::lend(std::span<const size_t> tasks, RowSender& rows) {
    const int64_t revision = read_run(database_).revision;
    std::unordered_set<uint64_t> keys;
    std::unordered_set<int64_t> comms;
    for (const size_t task : tasks) {
        const int64_t id = tasks_[task].process;
        const ProcessRow process = read_process(database_, id);
        const auto mark = unpack<Bookmark>(process.bookmark);
        Loan& loan = loans_[id];
        loan.revision = revision_of(database_, id);
        loan.is_fresh = mark.position == 0 && mark.snapshot.value == 0 && !mark.has_messages;
        put(rows, LoanRow::task, {task, id, Blob{tasks_[task].path}, revision});
        put_rows(rows, LoanRow::processes, database_, "SELECT * FROM processes WHERE id = ?", {id});
        if (loan.is_fresh) continue;

        for (const auto& [comm, member] : loan.seats) {
            if (comms.insert(comm).second)
                put_rows(rows, LoanRow::communicators, database_, LOCKSTEP_SELECT_COMMS "WHERE id = ?", {comm});
            put_rows(rows, LoanRow::members, database_, LOCKSTEP_SELECT_MEMBERS "WHERE comm = ? AND member = ?",
                     {comm, member});
        }
        for (const Key key : newly_used_keys(database_, id, keys)) put_content(rows, database_, key);
        put_rows(rows, LoanRow::contexts, database_, LOCKSTEP_SELECT_CONTEXTS "WHERE process = ?", {id});
        put_rows(rows, LoanRow::variants, database_, "SELECT * FROM variants WHERE process = ?", {id});
        put_rows(rows, LoanRow::open_calls, database_, "SELECT * FROM open_calls WHERE process = ?", {id});
        put_rows(rows, LoanRow::message_logs, database_, "SELECT * FROM message_logs WHERE process = ?", {id});
        put_rows(rows, LoanRow::message_chunks, database_, "SELECT * FROM message_chunks WHERE process = ?", {id});
        // The last call brings the tail, and the one to come a loss before it.
        lend_calls(id, loan.calls | NumberSet{std::max<int64_t>(process.end_call - 1, 0), process.end_call + 1}, rows);
    }
    rows.finish();
}

void Lender::lend_calls(int64_t process, const NumberSet& calls, RowSender& rows) {
    int64_t lent_until = 0;
    for (const auto [first, end] : calls.runs()) {
        if (end <= lent_until) continue;
        for (Rows chunks = database_.query(
                 "SELECT first_call + calls, * FROM chunks WHERE process = ?1 AND first_call < ?3 AND first_call >= "
                 "coalesce((SELECT max(first_call) FROM chunks WHERE process = ?1 AND first_call <= ?2), 0) "
                 "ORDER BY first_call",
                 {process, first, end});
             chunks.next();) {
            const int64_t chunk_end = chunks.integer();
            if (std::exchange(lent_until, std::max(lent_until, chunk_end)) < chunk_end)
                rows.put(static_cast<uint8_t>(LoanRow::chunks), chunks.rest());
        }
    }
    for (const int64_t kind : EventTable{database_, process}.kinds()) {
        const auto lend_events = [&](int64_t first, int64_t end) {
            put_rows(rows, LoanRow::events, database_,
                     "SELECT * FROM events WHERE process = ? AND kind = ? AND call >= ? AND call < ?",
                     {process, kind, first, end});
        };
        // The fold weighs new ones of these against the old.
        if (kind == static_cast<int64_t>(EventKind::observation) || kind == static_cast<int64_t>(EventKind::time_spent))
            lend_events(-largest_number, 0);
        for (const auto [first, end] : calls.runs()) lend_events(first, end);
    }
}

std::vector<std::optional<ProcessFoldResult>> Lender::take_back(const FoldTables& tables, size_t first_task,
                                                                RowReceiver& rows) {
    std::vector<std::optional<ProcessFoldResult>> results;
    std::optional<Return> taking;
    while (rows.next()) {
        const auto kind = static_cast<LoanRow>(rows.kind());
        const std::span<Parameter> values = rows.values();
        if (kind != LoanRow::result) {
            if (taking) taking->take(kind, values);
            continue;
        }
        const int64_t process = tasks_[first_task + results.size()].process;
        // Later processes may count on content that came with an earlier one.
        const bool is_current =
            (results.empty() || results.back()) && revision_of(database_, process) == loans_[process].revision;
        std::optional<ProcessFoldResult>& result = results.emplace_back();
        taking.reset();
        if (!is_current) continue;
        result = spool::decode<ProcessFoldResult>(values[0].bytes);
        taking.emplace(tables, process, loans_[process], result->new_snapshot);
    }
    return results;
}

bool Lender::helper_holds(int64_t process, const NumberSet& calls) const {
    return process < std::ssize(loans_) && loans_[process].is_back && (calls - loans_[process].calls).empty();
}

}  // namespace lockstep::store
