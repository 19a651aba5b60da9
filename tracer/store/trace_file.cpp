#include "store/trace_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "spool/file.hpp"
#include "spool/location.hpp"
#include "store/chunk.hpp"
#include "store/data.hpp"
#include "store/excerpt.hpp"
#include "store/findings.hpp"
#include "store/folder.hpp"
#include "store/open.hpp"
#include "store/process_fold.hpp"
#include "store/schema.hpp"

namespace lockstep {

using namespace store;

namespace {

constexpr int brief_wait_ms = 200;

uint64_t inode_of(const std::string& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

void throw_unless_gaps(const FoldResult& folded) {
    if (folded.problems.size() > folded.lost_page_problems) throw_if_any(folded.problems);
}

// Whether the process got to the end of MPI_Finalize, after which it makes no more calls.
bool finalized(const Trace& trace, const Process& process) {
    for (CallIndex call = process.calls.size(); call-- > 0;) {
        const Op op = trace.fingerprints[process.context_of(call).fingerprint].op;
        if (op == Op::finalize) return process.calls.finished(call);
    }
    return false;
}

}  // namespace

struct TraceFile::State {
    std::string path;
    Symbols symbols;
    std::unique_ptr<Database> database;
    uint64_t inode = 0;
    // Set where the trace cannot be written: the spool is folded into a temporary copy.
    bool is_copy = false;
    Trace trace;
    std::optional<int64_t> revision;  // at which `trace` was loaded
    std::mutex mutex;                 // data may be read on another thread

    FoldResult fold(const FoldOptions& options) {
        if (!has_spool(path) || (access(spool::folder_of(path).c_str(), R_OK | X_OK) != 0 && inode_of(path) != 0)) {
            return {};
        }
        if (!is_copy && can_write(path)) return fold_spool(path, symbols, options);
        if (!is_copy) {
            revision.reset();
            database = std::make_unique<Database>(path, Database::Open::temporary);
            if (inode_of(path) != 0) database->copy_from(*open_trace_database(path));
            is_copy = true;
        }
        const FileLister list_files = [&] { return spool_files(spool::folder_of(path)); };
        return fold_files(*database, list_files, symbols, options);
    }

    void open() {
        const uint64_t current_inode = inode_of(path);
        std::unique_ptr<Database> opened = open_trace_database(path);
        revision.reset();
        database = std::move(opened);
        inode = current_inode;
    }

    bool load(const Progress& progress) {
        // Asked first, since a fold that finishes the trace removes the spool last.
        const bool spool_remains = has_spool(path);
        const Transaction transaction{*database, Transaction::Kind::read};
        static_cast<void>(database->number("SELECT 1 FROM sqlite_schema"));
        bool changed = false;
        try {
            const int64_t current = read_run(*database).revision;
            changed = revision != current;
            if (changed) {
                revision.reset();
                trace = {};
                const NumberSet all{0, largest_number};
                trace = load_excerpt(*database, Selection(call_ends(*database).size(), all), all, progress);
                revision = current;
            }
        } catch (const Damage& damage) {
            throw damaged(path, damage.what());
        }
        return (!spool_remains && end_processes_without_spool()) || changed;
    }

    // A trace that was copied or left without its spool hears no more from its processes.
    bool end_processes_without_spool() {
        if (!trace.running()) return false;
        bool changed = false;
        for (Rows rows = database->query("SELECT id FROM processes WHERE length(bookmark) > 0"); rows.next();) {
            Process& process = trace.processes[rows.integer(0, std::ssize(trace.processes) - 1)];
            if (process.ending.kind != EndKind::running) continue;
            changed = true;
            process.ending.kind = EndKind::unknown;
            if (!finalized(trace, process)) process.gaps.push_back(spool_lost_gap());
        }
        return changed;
    }
};

TraceFile::TraceFile(const std::filesystem::path& path, const Progress& progress) : state_{std::make_unique<State>()} {
    state_->path = trace_named_by(path);
    throw_unless_gaps(state_->fold({.progress = progress}));
    if (!state_->is_copy) state_->open();
    state_->load(progress);
    if (progress) progress("Loading", 1);
}

TraceFile::TraceFile(const std::filesystem::path& path, SpoolOnly wanted) : state_{std::make_unique<State>()} {
    state_->path = trace_named_by(path);
    state_->database = std::make_unique<Database>(
        spool::folder_of(state_->path), wanted.newest_only ? Database::Open::in_memory : Database::Open::temporary);
    state_->is_copy = true;
    const FoldResult folded = state_->fold({.job_ended = wanted.job_ended, .newest_only = wanted.newest_only});
    if (wanted.job_ended) throw_unless_gaps(folded);
    if (folded.processes == 0) throw Error{"no process has recorded anything in " + spool::folder_of(state_->path)};
    state_->load({});
}

TraceFile::TraceFile(TraceFile&&) noexcept = default;
TraceFile& TraceFile::operator=(TraceFile&&) noexcept = default;
TraceFile::~TraceFile() = default;

const Trace& TraceFile::trace() const { return state_->trace; }

bool TraceFile::refresh() {
    const std::lock_guard lock{state_->mutex};
    try {
        state_->fold({.lock_wait_ms = brief_wait_ms});
    } catch (const Busy&) {
        // Someone else is folding.
    }
    try {
        // A new run may have taken the name.
        const uint64_t inode = inode_of(state_->path);
        if (!state_->is_copy && inode != 0 && inode != state_->inode) state_->open();
        state_->database->wait_for_locks(5 * brief_wait_ms);
        return state_->load({});
    } catch (const Busy&) {
        return false;
    }
}

std::optional<std::vector<std::byte>> TraceFile::read_data(uint64_t key) const {
    const std::lock_guard lock{state_->mutex};
    try {
        state_->database->wait_for_locks(FoldOptions{}.lock_wait_ms);
        return store::read_data(*state_->database, {key});
    } catch (const Damage& damage) {
        throw damaged(state_->path, damage.what());
    }
}

void TraceFile::save_findings(std::span<const Finding> findings) {
    const std::lock_guard lock{state_->mutex};
    if (state_->is_copy || !state_->revision || !can_write(state_->path)) return;
    try {
        state_->database->wait_for_locks(10 * brief_wait_ms);
        store::save_findings(*state_->database, findings,
                             [&](CommId comm) { return state_->trace.comms.at(comm).number; });
    } catch (const std::exception&) {
        // A full disk or a locked file must not cost the user the report.
    }
}

bool is_trace(const std::filesystem::path& path) {
    const std::string trace = trace_named_by(path);
    std::error_code ignored;
    return has_spool(trace) || (std::filesystem::is_regular_file(trace, ignored) && spool::has_trace_header(trace));
}

bool is_starting(const std::filesystem::path& path) {
    const std::string trace = trace_named_by(path);
    std::error_code missing;
    const bool has_bytes = std::filesystem::file_size(trace, missing) > 0 && !missing;
    return !has_bytes && has_spool(trace) && spool_files(spool::folder_of(trace)).empty();
}

}  // namespace lockstep
