#include "store/folder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>

#include "spool/location.hpp"
#include "store/checking.hpp"
#include "store/open.hpp"
#include "store/process_fold.hpp"
#include "store/schema.hpp"
#include "store/snapshots.hpp"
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
            result_.finished = result_.problems.empty() && unreadable_.empty();
            do {
                for (size_t next = 0; next < work_.size();) next = fold_some(*roster, next);
                check_new_calls(database_, options_.progress);
                work_ = std::exchange(postponed_, {});
            } while (!work_.empty());
            if (options_.progress) options_.progress("Folding", 1);
        }
        for (const UnreadableFile& file : unreadable_) {
            result_.problems.push_back(file.problem + "; remove it to finish the trace without it");
        }
        return result_;
    }

private:
    struct Source {
        std::string path;
        spool::Identity identity;
    };
    struct Work {
        std::string path;
        int64_t process = 0;
        std::optional<spool::Position> end;  // of its log, when this pass first came to it
    };

    std::unique_ptr<spool::Reader> open(const std::string& path) {
        try {
            auto reader = spool::Reader::open(path, options_.job_ended);
            if (reader && options_.newest_only) reader->skip_to_newest();
            return reader;
        } catch (const spool::Unreadable& error) {
            unreadable_.push_back({path, error.what()});
        } catch (const Error& error) {
            refuse(std::string{error.what()} + "; remove it to go on without it");
        }
        return nullptr;
    }

    void refuse(const std::string& problem) {
        result_.problems.push_back(problem);
        result_.refusals.push_back(problem);
    }

    // Oldest first, which is the order in which launches become worlds.
    std::vector<Source> read_headers(const FileLister& list_files) {
        std::vector<Source> sources;
        for (std::string& path : list_files()) {
            if (const auto reader = open(path)) sources.push_back({std::move(path), reader->identity()});
        }
        std::ranges::sort(sources, {}, [](const Source& source) { return source.identity.start_unix_ns; });
        return sources;
    }

    std::optional<Roster> admit_processes(const FileLister& list_files) {
        Transaction transaction{database_, Transaction::Kind::write};
        // Listed under the lock, so that no other fold knows of a file that this one does not.
        std::vector<Source> sources = read_headers(list_files);
        if (is_blank(database_)) {
            if (sources.empty()) return std::nullopt;
            const spool::Identity& first = sources.front().identity;
            create_schema(database_, {.run_id = first.run_id, .start_unix_ns = first.start_unix_ns});
        }
        check_schema(database_);
        migrate(database_);
        RunRow run = read_run(database_);
        const int64_t old_revision = run.revision;
        std::erase_if(sources, [&](const Source& source) { return !belongs_to(run, source); });

        Roster roster{database_};
        std::vector<ProcessRow> newcomers;
        for (const auto& [path, identity] : sources) {
            if (!roster.process_with_file(identity.file)) newcomers.push_back(new_process(identity, run.start_unix_ns));
        }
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
        return roster;
    }

    bool belongs_to(const RunRow& run, const Source& source) {
        if (options_.any_run || source.identity.run_id == run.run_id) return true;
        refuse(source.path + " is of run " + source.identity.run_id + ", and " + database_.path() + " of run " +
               run.run_id + "; move it away, or join the two with lockstep merge");
        return false;
    }

    void plan_work(const std::vector<Source>& sources, const Roster& roster, int64_t& revision) {
        std::vector<const Source*> source_of(roster.size());
        for (const Source& source : sources) {
            if (const auto id = roster.process_with_file(source.identity.file)) source_of[*id] = &source;
        }
        for (int64_t id = 0; id < roster.size(); ++id) {
            if (!roster.unfinished(id)) continue;
            if (source_of[id] != nullptr) {
                work_.push_back({source_of[id]->path, id});
            } else if (ProcessRow process = read_process(database_, id);
                       process.facts.ending.kind == EndKind::running) {
                process.facts.ending.kind = EndKind::unknown;
                process.facts.gaps.push_back(spool_lost_gap());
                write_process(database_, ++revision, process);
            }
        }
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
            // A process that writes faster than this reads must not keep the others waiting, so the file is opened
            // once.
            if (!reader_) reader_ = open(work_[next].path);
            const ProcessFoldResult folded =
                reader_ ? fold_process(tables, work_[next].process, *reader_, work_[next].path) : ProcessFoldResult{};
            if (options_.progress) {
                options_.progress("Folding", (static_cast<double>(next) + folded.fraction_done) /
                                                 static_cast<double>(work_.size() + 1));
            }
            if (!folded.new_problem.empty()) result_.problems.push_back(folded.new_problem);
            if (folded.more && !folded.needs_drop) continue;
            if (folded.more && postpone(work_[next], folded.position)) {
                reader_.reset();
                ++next;
                continue;
            }
            new_snapshots |= folded.new_snapshot;
            result_.finished &= folded.finished;
            result_.activity += folded.activity;
            reader_.reset();
            ++next;
        } while (next < work_.size() && spool::monotonic_ns() < deadline_ns);
        if (new_snapshots) remove_unused_stacks(database_);
        comms.make_up_names();
        write_run(database_, run);
        transaction.commit();
        return next;
    }

    // Until the checker has made room in the trace. What a running process has written since is left to the next pass.
    bool postpone(Work work, spool::Position position) {
        if (!work.end || reader_->liveness() == spool::Liveness::gone) work.end = reader_->end();
        if (position > *work.end) return false;
        postponed_.push_back(std::move(work));
        return true;
    }

    Database& database_;
    Symbols& symbols_;
    const FoldOptions& options_;
    std::vector<Work> work_;
    std::vector<Work> postponed_;
    std::vector<UnreadableFile> unreadable_;
    std::unique_ptr<spool::Reader> reader_;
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

// Each removal waits for the disk or the file server, so many files go faster side by side.
void remove_files(const std::vector<std::string>& paths) {
    std::atomic<size_t> next = 0;
    const auto remove_some = [&] {
        for (size_t index = next++; index < paths.size(); index = next++) unlink(paths[index].c_str());
    };
    std::vector<std::jthread> helpers;
    try {
        while (helpers.size() < std::min<size_t>(paths.size() / 128, 7)) helpers.emplace_back(remove_some);
    } catch (const std::system_error&) {
        // This thread can do it all.
    }
    remove_some();
}

// A launch may be starting at this moment, so the folder goes only if it has no calls.
bool remove_spool(const std::string& folder) {
    if (!spool_files(folder).empty()) return false;
    std::error_code ignored;
    for (fs::directory_iterator entry{folder, ignored}; entry != fs::directory_iterator{}; entry.increment(ignored)) {
        const fs::path& path = entry->path();
        if (path.extension() == spool::guard_stop_suffix) unlink(path.c_str());
        const bool abandoned = path.extension() == ".new" && !spool::File{path, O_RDONLY}.held().value_or(false);
        if (abandoned || path.extension() == Supervisor::file_suffix || path.filename() == spool::claim_file_name ||
            path.filename() == spool::warned_file_name || path.filename() == spool::request_file_name) {
            unlink(path.c_str());
        }
    }
    rmdir(folder.c_str());
    return true;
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
    if (!fs::exists(trace, ignored) && spool_files(folder).empty()) {
        throw Error{"there is no " + trace + ", and no process has recorded anything in " + folder};
    }
    if (fs::file_size(trace, ignored) > 0 && !ignored) check_trace_file(trace);
    Database database{trace, Database::Open::create};
    std::vector<std::string> files;
    FoldResult result = fold_files(
        database, [&] { return files = spool_files(folder); }, symbols, options);
    // A spool with no process in it yet belongs to a job that is starting.
    result.finished = result.finished && (result.processes > 0 || options.job_ended) && !is_supervised(trace);
    if (result.finished) {
        // In this order, since rewriting the trace takes the room that they had.
        remove_files(files);
        compact(database);
        result.finished = remove_spool(folder);
    }
    return result;
}

}  // namespace lockstep::store
