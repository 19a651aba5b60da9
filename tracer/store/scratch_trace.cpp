#include "store/scratch_trace.hpp"

#include "store/bookmark.hpp"
#include "store/loan_rows.hpp"
#include "store/schema.hpp"
#include "store/spool_folder.hpp"

namespace lockstep::store {
namespace {

// The writer takes a delivery within one transaction.
constexpr size_t most_delivered_processes = 32;
constexpr size_t enough_delivered_bytes = 8 << 20;

}  // namespace

ScratchTrace::ScratchTrace(const std::string& trace, bool job_ended, RowReceiver& loan)
    : database_{trace, Database::Open::temporary}, job_ended_{job_ended} {
    // What the cache cannot hold goes to the disk and is read three times, which is quicker in large pages.
    database_.run_script("PRAGMA page_size = 16384; PRAGMA cache_size = -32000");
    transaction_.emplace(database_, Transaction::Kind::write);
    create_schema(database_, {});
    nobody_.emplace(database_);
    while (loan.next()) {
        const std::span<const Parameter> values = loan.values();
        if (const auto kind = static_cast<LoanRow>(loan.kind()); kind != LoanRow::task) {
            insert_row(database_, kind, values);
            continue;
        }
        tasks_.push_back({static_cast<size_t>(values[0].integer), values[1].integer, std::string{values[2].bytes}});
        lent_revision_ = revision_ = values[3].integer;
    }
}

bool ScratchTrace::fold_next() {
    if (folded_ == tasks_.size()) return false;
    Task& task = tasks_[folded_++];
    const auto end_of_data = [&] { return database_.number("SELECT max(rowid) + 1 FROM data").value_or(0); };
    task.first_context = unpack<Bookmark>(read_process(database_, task.process).bookmark).next_context;
    task.data_rows.first = end_of_data();
    CommTable comms{database_, revision_, *nobody_, &task.joins};
    const OpenedSpool opened = open_spool_file(task.path, job_ended_);
    std::string problem = opened.header.problem;
    for (bool more = opened.reader != nullptr; more; more = task.result.may_go_on()) {
        task.result = fold_process({database_, revision_, comms, symbols_}, task.process, *opened.reader, task.path);
        if (!task.result.new_problem.empty()) problem = task.result.new_problem;
    }
    task.result.new_problem = std::move(problem);
    task.data_rows.end = end_of_data();
    return true;
}

size_t ScratchTrace::end_of_delivery() const {
    size_t end = delivered_ + 1;
    while (end < std::min(tasks_.size(), delivered_ + most_delivered_processes) &&
           tasks_[end].number == tasks_[end - 1].number + 1)
        ++end;
    return end;
}

bool ScratchTrace::has_delivery() const { return delivered_ < folded_ && end_of_delivery() <= folded_; }

void ScratchTrace::deliver(RowSender& rows) {
    std::unordered_set<uint64_t> keys;
    for (const size_t end = end_of_delivery(); delivered_ < end && rows.bytes() < enough_delivered_bytes;)
        deliver(tasks_[delivered_++], keys, rows);
    rows.finish();
}

void ScratchTrace::deliver(Task& task, std::unordered_set<uint64_t>& keys, RowSender& rows) {
    const int64_t id = task.process;
    put(rows, LoanRow::result, {Blob{spool::encode(task.result)}});
    for (const auto& [record, comm, identity] : std::exchange(task.joins, {}))
        put(rows, LoanRow::join, {Blob{record}, comm, identity});

    std::vector<Key> used = newly_used_keys(database_, id, keys);
    // A large buffer's first piece may have come with an earlier fold.
    for (Rows pieces = database_.query("SELECT key FROM data WHERE rowid >= ? AND rowid < ?",
                                       {task.data_rows.first, task.data_rows.end});
         pieces.next();) {
        if (const Key key = pieces.key(); keys.insert(key.value).second) used.push_back(key);
    }
    for (const Key key : used) {
        put_content(rows, database_, key);
        put_rows(rows, LoanRow::data, database_, "SELECT * FROM data WHERE key = ?", {key});
    }

    const auto copy = [&](LoanRow table, const char* select) { put_rows(rows, table, database_, select, {id}); };
    put_rows(rows, LoanRow::contexts, database_, LOCKSTEP_SELECT_CONTEXTS "WHERE process = ? AND number >= ?",
             {id, task.first_context});
    put_rows(rows, LoanRow::variants, database_, "SELECT * FROM variants WHERE process = ? AND first_context >= ?",
             {id, task.first_context});
    put_rows(rows, LoanRow::chunks, database_,
             "SELECT * FROM chunks WHERE process = ? AND +id NOT BETWEEN 0 AND ? ORDER BY first_call",
             {id, lent_revision_});
    copy(LoanRow::events, "SELECT * FROM events WHERE process = ?");
    copy(LoanRow::open_calls, "SELECT * FROM open_calls WHERE process = ?");
    copy(LoanRow::message_logs, "SELECT * FROM message_logs WHERE process = ?");
    copy(LoanRow::message_chunks, "SELECT * FROM message_chunks WHERE process = ?");
    copy(LoanRow::limits, "SELECT * FROM limits WHERE process = ?");
    copy(LoanRow::uses, "SELECT * FROM uses WHERE process = ?");
    copy(LoanRow::snapshots, "SELECT * FROM snapshots WHERE process = ?");
    copy(LoanRow::stack_frames,
         "SELECT * FROM stack_frames WHERE key IN (SELECT stack FROM snapshots WHERE process = ?)");
    copy(LoanRow::processes, "SELECT * FROM processes WHERE id = ?");
}

}  // namespace lockstep::store
