#include "store/trace_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "analysis/differing_values.hpp"
#include "model/answer.hpp"
#include "spool/file.hpp"
#include "spool/location.hpp"
#include "store/checking.hpp"
#include "store/data_cache.hpp"
#include "store/events.hpp"
#include "store/findings.hpp"
#include "store/folder.hpp"
#include "store/open.hpp"
#include "store/source_table.hpp"

namespace lockstep {

using namespace store;

namespace {

constexpr int brief_wait_ms = 200;

uint64_t inode_of(const std::string& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

// A damaged file is a gap in the report, unless there is nothing else to report on.
void throw_unless_gaps(const FoldResult& folded) {
    throw_if_any(folded.processes > 0 ? folded.refusals : folded.problems);
}

}  // namespace

struct TraceFile::State {
    std::string path;
    Symbols symbols;
    std::shared_ptr<SharedDatabase> shared = std::make_shared<SharedDatabase>();
    uint64_t inode = 0;
    // Set where the trace cannot be written: the spool is folded into a temporary copy.
    bool is_copy = false;
    // The copy serves only until another program lets go of the trace.
    bool locked_out = false;

    DataCache data;
    std::optional<CheckedRun> run;
    std::shared_ptr<const Excerpt> whole;
    std::pair<int64_t, bool> loaded{-1, false};  // the revision, and whether there was a spool

    [[nodiscard]] Database& database() const { return *shared->database; }

    template <typename Read>
    auto read(const Read& from) const {
        const std::lock_guard lock{shared->mutex};
        try {
            database().wait_for_locks(FoldOptions{}.lock_wait_ms);
            return from(database());
        } catch (const Damage& damage) {
            throw damaged(path, damage.what());
        }
    }

    void use(std::unique_ptr<Database> opened) {
        shared = std::make_shared<SharedDatabase>();
        shared->database = std::move(opened);
        loaded.first = -1;
    }

    void use_copy() {
        auto copy = std::make_unique<Database>(path, Database::Open::temporary);
        std::error_code missing;
        if (std::filesystem::file_size(path, missing) > 0 && !missing) {
            copy->copy_from(*open_trace_database(path, OldFormat::migrate_copy));
        }
        use(std::move(copy));
        is_copy = true;
    }

    FoldResult fold(const FoldOptions& options) {
        if (!has_spool(path) || (access(spool::folder_of(path).c_str(), R_OK | X_OK) != 0 && inode_of(path) != 0)) {
            return {};
        }
        if (!is_copy && can_write(path)) return fold_spool(path, symbols, options);
        if (!is_copy) use_copy();
        const std::lock_guard lock{shared->mutex};
        const FileLister list_files = [&] { return spool_files(spool::folder_of(path)); };
        return fold_files(database(), list_files, symbols, options);
    }

    void open() {
        const uint64_t current_inode = inode_of(path);
        use(open_trace_database(path));
        inode = current_inode;
    }

    FoldResult fold_even_if_locked(const FoldOptions& options) {
        try {
            return fold(options);
        } catch (const Busy&) {
            use_copy();
            locked_out = true;
            return fold(options);
        }
    }

    void return_to_trace() {
        try {
            if (has_spool(path)) fold_spool(path, symbols, {.lock_wait_ms = brief_wait_ms});
            open();
            is_copy = locked_out = false;
        } catch (const Busy&) {
            // The copy goes on serving.
        }
    }

    // For what spares later readers work. A full disk or a locked file must not cost this one its report.
    void save_if_possible(const std::function<void()>& save) const {
        if (is_copy || !can_write(path)) return;
        database().wait_for_locks(brief_wait_ms);
        try {
            save();
        } catch (const Error&) {
            // Damage shows again when that part is read.
        }
        database().wait_for_locks(FoldOptions{}.lock_wait_ms);
    }

    void add_differing_values() {
        const DataReader read_data = [this](uint64_t key) -> std::optional<std::vector<std::byte>> {
            try {
                return store::read_data(database(), {key});
            } catch (const Error&) {
                return std::nullopt;  // the finding stands without it
            }
        };
        if (std::optional<Analysis> analysis = with_differing_values(*run->verdict(), read_data))
            run = run->with_analysis(std::move(*analysis));
    }

    bool load(const Progress& progress, int lock_wait_ms = FoldOptions{}.lock_wait_ms) {
        const std::lock_guard lock{shared->mutex};
        // Asked first, since a fold that finishes the trace removes the spool last.
        const bool spool_remains = has_spool(path);
        // No fold comes by for a merged or migrated trace, or for one that an older checker judged.
        if (!run && !spool_remains) save_if_possible([&] { check_new_calls(database(), progress); });
        database().wait_for_locks(lock_wait_ms);
        const std::pair current{database().number("SELECT revision FROM run").value_or(0), spool_remains};
        if (current == loaded) return false;
        run.emplace(read_checked_run(shared, spool_remains));
        add_differing_values();
        whole = nullptr;
        loaded = current;
        save_if_possible([&] {
            save_findings(database(), *run->verdict());
            keep_source_lines(database(), *run->verdict());
        });
        return true;
    }
};

TraceFile::TraceFile(const std::filesystem::path& path, const Progress& progress) : state_{std::make_unique<State>()} {
    state_->path = trace_named_by(path);
    throw_unless_gaps(state_->fold_even_if_locked({.progress = progress}));
    if (!state_->is_copy) state_->open();
    state_->load(progress);
    if (progress) progress("Checking", 1);
}

TraceFile::TraceFile(const std::filesystem::path& path, AsFolded) : state_{std::make_unique<State>()} {
    state_->path = trace_named_by(path);
    state_->open();
    state_->load({});
}

TraceFile::TraceFile(const std::filesystem::path& path, SpoolOnly wanted) : state_{std::make_unique<State>()} {
    state_->path = trace_named_by(path);
    state_->use(std::make_unique<Database>(spool::folder_of(state_->path),
                                           wanted.newest_only ? Database::Open::in_memory : Database::Open::temporary));
    state_->is_copy = true;
    const FoldResult folded = state_->fold({.job_ended = wanted.job_ended, .newest_only = wanted.newest_only});
    if (wanted.job_ended) throw_unless_gaps(folded);
    if (folded.processes == 0) throw Error{"no process has recorded anything in " + spool::folder_of(state_->path)};
    state_->load({});
}

TraceFile::TraceFile(TraceFile&&) noexcept = default;
TraceFile& TraceFile::operator=(TraceFile&&) noexcept = default;
TraceFile::~TraceFile() = default;

const CheckedRun& TraceFile::run() const { return *state_->run; }

const Trace& TraceFile::trace() const {
    if (!state_->whole) state_->whole = run().whole();
    return state_->whole->trace;
}

bool TraceFile::refresh() {
    if (state_->locked_out) state_->return_to_trace();
    try {
        state_->fold({.lock_wait_ms = brief_wait_ms});
    } catch (const Busy&) {
        // Someone else is folding.
    }
    try {
        // A new run may have taken the name.
        const uint64_t inode = inode_of(state_->path);
        if (!state_->is_copy && inode != 0 && inode != state_->inode) state_->open();
        return state_->load({}, 5 * brief_wait_ms);
    } catch (const Busy&) {
        return false;
    }
}

std::optional<std::vector<std::byte>> TraceFile::read_data(uint64_t key) const {
    return state_->read([&](Database& database) { return state_->data.read(database, {key}); });
}

std::vector<Answer> TraceFile::read_answers(ProcessId process) const {
    return state_->read([&](Database& database) { return EventTable{database, process}.answers(); });
}

KeptSource TraceFile::read_source() const { return state_->read(read_kept_source); }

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
