#include "store/folder.hpp"

#include <algorithm>
#include <system_error>

#include "spool/location.hpp"
#include "store/bookmark.hpp"
#include "store/checking.hpp"
#include "store/open.hpp"
#include "store/process_fold.hpp"
#include "store/schema.hpp"
#include "store/snapshots.hpp"
#include "store/source_table.hpp"
#include "store/spool_folder.hpp"
#include "store/supervisor.hpp"
#include "store/unreadable_files.hpp"

namespace lockstep::store {
namespace {

namespace fs = std::filesystem;

// One pass over the spool files.
class FoldPass {
public:
    FoldPass(Database& database, Symbols& symbols, const FoldOptions& options)
        : database_{database}, symbols_{symbols}, options_{options} {}

    FoldResult run(const FileLister& list_files) {
        database_.wait_for_locks(options_.lock_wait_ms);
        // Room for the indexes on hashes, which are written all over. Wiping freed pages would put them in the journal.
        database_.run_script("PRAGMA cache_size = -16000; PRAGMA secure_delete = FAST");
        const std::optional<Roster> roster = admit_processes(list_files);
        if (roster) {
            result_.processes = roster->size();
            result_.finished =
                result_.problems.empty() && unreadable_.empty() && (options_.job_ended || !misses_a_host_);
            do {
                lend_work();
                for (size_t next = 0; next < work_.size();) next = fold_some(*roster, next);
                check_new_calls(database_, options_.progress, options_.helpers);
                work_ = std::exchange(postponed_, {});
            } while (!work_.empty());
            note_source_files(database_, spools_);
            if (options_.progress) options_.progress("Folding", 1);
        }
        for (const UnreadableFile& file : unreadable_) {
            result_.problems.push_back(file.problem + "; remove it to finish the trace without it");
        }
        return result_;
    }

private:
    void note_problem(const SpoolHeader& header) {
        if (header.problem.empty()) return;
        if (header.is_refused) return refuse(header.problem);
        unreadable_.push_back({header.path, header.problem});
    }

    std::unique_ptr<spool::Reader> open(const std::string& path) {
        OpenedSpool opened = open_spool_file(path, options_.job_ended);
        note_problem(opened.header);
        if (opened.reader && options_.newest_only) opened.reader->skip_to_newest();
        return std::move(opened.reader);
    }

    void refuse(const std::string& problem) {
        result_.problems.push_back(problem);
        result_.refusals.push_back(problem);
    }

    // Oldest first, which is the order in which launches become worlds.
    std::vector<SpoolHeader> read_headers(const FileLister& list_files) {
        std::vector<SpoolHeader> headers;
        if (options_.helpers != nullptr) {
            headers = options_.helpers->read_headers(list_files());
        } else {
            for (const std::string& path : list_files())
                headers.push_back(open_spool_file(path, options_.job_ended).header);
        }
        for (const SpoolHeader& header : headers) note_problem(header);
        std::erase_if(headers, [](const SpoolHeader& header) { return !header.is_read; });
        std::ranges::stable_sort(headers, {}, [](const SpoolHeader& header) { return header.identity.start_unix_ns; });
        return headers;
    }

    std::optional<Roster> admit_processes(const FileLister& list_files) {
        Transaction transaction{database_, Transaction::Kind::write};
        // Listed under the lock, so that no other fold knows of a file that this one does not.
        std::vector<SpoolHeader> sources = read_headers(list_files);
        if (is_blank(database_)) {
            if (sources.empty()) return std::nullopt;
            const spool::Identity& first = sources.front().identity;
            create_schema(database_, {.run_id = first.run_id, .start_unix_ns = first.start_unix_ns});
        }
        check_schema(database_);
        migrate(database_);
        RunRow run = read_run(database_);
        const int64_t old_revision = run.revision;
        std::erase_if(sources, [&](const SpoolHeader& source) { return !belongs_to(run, source); });

        Roster roster{database_};
        std::vector<ProcessRow> newcomers;
        for (const SpoolHeader& source : sources) {
            if (!roster.process_with_file(source.identity.file))
                newcomers.push_back(new_process(source.identity, run.start_unix_ns));
        }
        if (std::ranges::any_of(sources, &SpoolHeader::is_elsewhere))
            make_room_for_latecomers(database_, !newcomers.empty());
        if (!newcomers.empty()) {
            for (const ProcessRow& process : roster.admit(std::move(newcomers))) {
                write_process(database_, ++run.revision, process);
            }
            CommTable{database_, run.revision, roster}.tie_members();
        }
        note_unreadable_files(database_, run, roster, unreadable_);
        plan_work(sources, roster, run.revision);
        if (run.revision != old_revision) write_run(database_, run);
        transaction.commit();
        spools_ = std::move(sources);
        return roster;
    }

    bool belongs_to(const RunRow& run, const SpoolHeader& source) {
        if (options_.any_run || source.identity.run_id == run.run_id) return true;
        refuse(source.path + " is of run " + source.identity.run_id + ", and " + database_.path() + " of run " +
               run.run_id + "; move it away, or join the two with lockstep merge");
        return false;
    }

    void plan_work(const std::vector<SpoolHeader>& sources, const Roster& roster, int64_t& revision) {
        std::vector<const SpoolHeader*> source_of(roster.size());
        for (const SpoolHeader& source : sources) {
            if (const auto id = roster.process_with_file(source.identity.file)) source_of[*id] = &source;
        }
        for (int64_t id = 0; id < roster.size(); ++id) {
            if (!roster.unfinished(id)) continue;
            if (source_of[id] != nullptr) work_.push_back({source_of[id]->path, id});
            if (source_of[id] == nullptr) {
                note_missing_spool(id, revision);
            } else if (source_of[id]->is_elsewhere) {
                note_spool_elsewhere(id, revision);
            }
        }
    }

    void note_missing_spool(int64_t id, int64_t& revision) {
        ProcessRow process = read_process(database_, id);
        if (unpack<Bookmark>(process.bookmark).is_elsewhere) {
            misses_a_host_ = true;
        } else if (process.facts.ending.kind == EndKind::running) {
            process.facts.ending.kind = EndKind::unknown;
            process.facts.gaps.push_back(spool_lost_gap());
            write_process(database_, ++revision, process);
        }
    }

    // So that a fold without helpers does not take the spool for deleted.
    void note_spool_elsewhere(int64_t id, int64_t& revision) {
        ProcessRow process = read_process(database_, id);
        auto mark = unpack<Bookmark>(process.bookmark);
        if (std::exchange(mark.is_elsewhere, true)) return;
        process.bookmark = pack(mark);
        write_process(database_, ++revision, process);
    }

    void lend_work() {
        if (options_.helpers == nullptr) return;
        const Transaction transaction{database_, Transaction::Kind::read};
        options_.helpers->lend(database_, work_);
    }

    // One transaction, from this item of the work on. Returns the item to go on with.
    size_t fold_some(const Roster& roster, size_t next) {
        Transaction transaction{database_, Transaction::Kind::write};
        RunRow run = read_run(database_);
        CommTable comms{database_, run.revision, roster};
        const FoldTables tables{database_, run.revision, comms, symbols_};
        const int64_t deadline_ns = spool::monotonic_ns() + longest_transaction_ns;
        bool new_snapshots = false;
        do {
            for (const ProcessFoldResult& folded : fold_next(tables, next)) {
                if (options_.progress) {
                    options_.progress("Folding", (static_cast<double>(next) + folded.fraction_done) /
                                                     static_cast<double>(work_.size() + 1));
                }
                if (!folded.new_problem.empty()) result_.problems.push_back(folded.new_problem);
                if (folded.may_go_on()) continue;
                reader_.reset();
                if (const FoldTask& task = work_[next++]; folded.more && postpone(task, folded)) continue;
                new_snapshots |= folded.new_snapshot;
                result_.finished &= folded.finished;
                result_.activity += folded.activity;
            }
        } while (next < work_.size() && spool::monotonic_ns() < deadline_ns);
        if (new_snapshots) remove_unused_stacks(database_);
        comms.make_up_names();
        write_run(database_, run);
        transaction.commit();
        return next;
    }

    // A stretch of this item's process, or what a helper has made of it and of the next few.
    std::vector<ProcessFoldResult> fold_next(const FoldTables& tables, size_t next) {
        if (options_.helpers != nullptr) {
            if (std::vector<ProcessFoldResult> taken = options_.helpers->take(tables, next); !taken.empty())
                return taken;
        }
        // A process that writes faster than this reads must not keep the others waiting, so the file is opened once.
        if (!reader_) reader_ = open(work_[next].path);
        return {reader_ ? fold_process(tables, work_[next].process, *reader_, work_[next].path) : ProcessFoldResult{}};
    }

    // Until the checker has made room in the trace. What a running process has written since is left to the next pass.
    bool postpone(FoldTask work, const ProcessFoldResult& folded) {
        if (!work.end || folded.is_gone) work.end = folded.log_end;
        if (folded.position > *work.end) return false;
        postponed_.push_back(std::move(work));
        return true;
    }

    Database& database_;
    Symbols& symbols_;
    const FoldOptions& options_;
    std::vector<SpoolHeader> spools_;
    std::vector<FoldTask> work_;
    std::vector<FoldTask> postponed_;
    std::vector<UnreadableFile> unreadable_;
    std::unique_ptr<spool::Reader> reader_;
    bool misses_a_host_ = false;
    FoldResult result_;
};

// Gives back the space that dropped history and rewritten chunks have left, if that seems to be a tenth of the file.
// It rewrites the whole file, so a large one is left as it is.
void compact(Database& database) {
    constexpr int64_t most_bytes_to_rewrite = 16 << 20;
    if (file_bytes(database) > most_bytes_to_rewrite) return;
    const auto number = [&](const char* sql) { return database.number(sql).value_or(0); };
    constexpr int64_t empty_trace_bytes = 168 << 10;
    const int64_t needed_bytes =
        empty_trace_bytes + number("SELECT sum(length(frame)) FROM data") +
        number("SELECT sum(length(legend) + length(lines) + 72) FROM chunks") +
        number("SELECT sum(length(numbers) + length(vectors) + 48) FROM variants") +
        number("SELECT sum(length(legend) + length(lines) + length(anchors) + 100) FROM message_chunks") +
        number("SELECT count(*) * 250 FROM processes") + number("SELECT count(*) * 36 FROM contexts");
    if (file_bytes(database) < needed_bytes + needed_bytes / 10) return;
    try {
        database.run_script("VACUUM");
    } catch (const Error&) {
        // It needs room for a second copy. The trace is complete without it.
    }
}

}  // namespace

std::string trace_named_by(const fs::path& path) {
    std::string name = path;
    while (name.size() > 1 && name.ends_with('/')) name.pop_back();
    const std::string suffix = spool::folder_of("");
    if (!name.ends_with(suffix)) return path;
    name.resize(name.size() - suffix.size());
    std::error_code ignored;
    // The spool's name still serves once the trace is finished.
    return fs::is_directory(path, ignored) || (!fs::exists(path, ignored) && fs::exists(name, ignored)) ? name
                                                                                                        : path.string();
}

bool has_spool(const std::string& trace) {
    std::error_code ignored;
    return fs::is_directory(spool::folder_of(trace), ignored);
}

std::vector<std::string> spool_files(const std::string& folder) {
    std::vector<std::string> files;
    std::error_code error;
    for (fs::directory_iterator entry{folder, error}; entry != fs::directory_iterator{}; entry.increment(error)) {
        if (entry->path().native().ends_with(spool::file_suffix)) files.push_back(entry->path());
    }
    if (error && error != std::errc::no_such_file_or_directory) {
        throw Error{"cannot read " + folder + ": " + error.message()};
    }
    return files;
}

FoldResult fold_files(Database& database, const FileLister& list_files, Symbols& symbols, const FoldOptions& options) {
    try {
        return FoldPass{database, symbols, options}.run(list_files);
    } catch (const Damage& damage) {
        throw damaged(database.path(), damage.what());
    }
}

FoldResult fold_spool(const std::string& trace, Symbols& symbols, const FoldOptions& options) {
    const std::string folder = spool::folder_of(trace);
    std::error_code ignored;
    const bool is_new = !fs::exists(trace, ignored);
    const auto nothing_there = [&] {
        return Error{"there is no " + trace + ", and no process has recorded anything in " + folder};
    };
    if (is_new && options.helpers == nullptr && spool_files(folder).empty()) throw nothing_there();
    if (fs::file_size(trace, ignored) > 0 && !ignored) check_trace_file(trace);
    Database database{trace, Database::Open::create};
    std::vector<std::string> files;
    FoldResult result = fold_files(
        database, [&] { return files = spool_files(folder); }, symbols, options);
    if (is_new && options.helpers != nullptr && is_blank(database)) {
        fs::remove(trace, ignored);
        if (result.problems.empty()) throw nothing_there();
    }
    // A spool with no process in it yet belongs to a job that is starting.
    result.finished = result.finished && (result.processes > 0 || options.job_ended) && !is_supervised(trace);
    if (result.finished && options.helpers != nullptr) result.finished = options.helpers->remove_spools();
    if (result.finished) {
        // In this order, since rewriting the trace takes the room that they had.
        if (options.helpers == nullptr) remove_files(files);
        compact(database);
        result.finished = remove_spool(folder);
    } else if (options.helpers != nullptr && result.processes > 0 && !has_spool(trace)) {
        // Only a spool beside it tells the trace's readers that its processes may still be running.
        static_cast<void>(spool::claim(trace, read_run(database).run_id));
    }
    return result;
}

}  // namespace lockstep::store
