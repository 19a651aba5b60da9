#include "store/fold.hpp"

#include <unistd.h>

#include <algorithm>

#include "model/hash.hpp"
#include "spool/location.hpp"
#include "spool/reader.hpp"
#include "store/folder.hpp"
#include "store/open.hpp"
#include "store/schema.hpp"
#include "store/supervisor.hpp"

namespace lockstep {

using namespace store;

namespace {

bool has_live_process(const std::string& trace, bool job_ended) {
    return std::ranges::any_of(spool_files(spool::folder_of(trace)), [&](const std::string& path) {
        try {
            const auto reader = spool::Reader::open(path, job_ended);
            return reader && reader->liveness() == spool::Liveness::alive;
        } catch (const Error&) {
            return false;
        }
    });
}

}  // namespace

void wait_for_processes(const std::filesystem::path& trace, double seconds, bool job_ended) {
    const int64_t start_ns = spool::monotonic_ns();
    while (static_cast<double>(spool::monotonic_ns() - start_ns) < seconds * 1e9 &&
           has_live_process(trace_named_by(trace), job_ended)) {
        usleep(10'000);
    }
}

FoldResult fold(const std::filesystem::path& trace, bool job_ended, const Progress& progress) {
    const std::string path = trace_named_by(trace);
    if (!has_spool(path)) {
        return {.finished = true,
                .processes = open_trace_database(path, OldFormat::migrate_copy)
                                 ->number("SELECT count(*) FROM processes")
                                 .value_or(0)};
    }
    Symbols symbols;
    try {
        FoldResult folded = fold_spool(path, symbols, {.job_ended = job_ended, .progress = progress});
        // Opening it fills the view of findings.
        if (folded.processes > 0) static_cast<void>(TraceFile{path, TraceFile::AsFolded{}});
        return folded;
    } catch (const Busy& busy) {
        throw Error{std::string{busy.what()} + ". Nothing is lost: the next lockstep command finishes the trace"};
    }
}

void throw_if_any(const std::vector<std::string>& problems) {
    if (problems.empty()) return;
    const size_t others = problems.size() - 1;
    throw Error{problems.front() + (others > 0 ? " (and trouble with " + std::to_string(others) + " more)" : "")};
}

void check_not_recording(const std::filesystem::path& trace) {
    if (has_spool(trace) && (is_supervised(trace) || has_live_process(trace, false))) {
        throw Error{"a running job is recording to " + trace.string() + "; wait for it, or choose another name"};
    }
}

void remove_trace(const std::filesystem::path& trace) {
    const std::string path = trace;
    std::error_code error;
    if (std::filesystem::is_directory(path, error)) throw Error{path + " is a folder; name a file for the trace"};
    if (std::filesystem::exists(path, error) && !std::filesystem::is_regular_file(path, error)) {
        throw Error{path + " is not an ordinary file; choose another name for the trace"};
    }
    check_not_recording(path);
    for (const std::string& part : {spool::folder_of(path), path + "-journal", path}) {
        std::filesystem::remove_all(part, error);
        if (error) throw Error{"cannot remove " + part + ": " + error.message()};
    }
}

SpoolState spool_state(const std::string& trace) {
    SpoolState state;
    for (const std::string& path : spool_files(spool::folder_of(trace))) {
        try {
            const auto reader = spool::Reader::open(path, false);
            if (!reader) continue;
            ++state.processes;
            state.activity += hash_of(reader->identity().file.value, reader->taken(), reader->wait_activity());
            const auto ring_slots = static_cast<double>(reader->identity().ring.slots());
            // The log's end moves with the calls, and `taken` only with the heartbeat.
            state.laps[reader->identity().file.value] = static_cast<double>(reader->end()) / ring_slots;
            state.has_blind_spot |= reader->failure() != 0;
        } catch (const Error&) {
            state.has_blind_spot = true;
        }
    }
    return state;
}

struct Recording::State {
    std::string trace;
    std::optional<Supervisor> supervisor;
    Symbols symbols;
    FoldResult last;
    bool up_to_date = true;

    // A problem is reported by the fold that meets it, so the last result lists those of all steps.
    void fold(const FoldOptions& options) {
        if (!has_spool(trace)) {
            last.finished = std::filesystem::exists(trace);
            return;
        }
        FoldResult result = fold_spool(trace, symbols, options);
        for (std::string& problem : last.problems) {
            if (std::ranges::count(result.problems, problem) == 0) result.problems.push_back(std::move(problem));
        }
        last = std::move(result);
    }
};

Recording::Recording(const std::filesystem::path& trace, const std::string& run_id, const std::string& command,
                     bool replace)
    : state_{std::make_unique<State>()} {
    const std::string& path = state_->trace = trace;
    if (replace) remove_trace(path);
    if (!spool::claim(path, run_id)) {
        const bool foreign = spool::owner_of(path, run_id) == spool::Owner::other_program;
        if (foreign) throw Error{path + " exists and is not a Lockstep trace; choose another name with -o"};
        throw Error{path + " belongs to another run; choose another name with -o, or replace it with --force"};
    }
    state_->supervisor.emplace(path);

    Database database{path, Database::Open::create};
    Transaction transaction{database, Transaction::Kind::write};
    if (is_blank(database))
        create_schema(database, {.run_id = run_id, .command = command, .start_unix_ns = spool::unix_ns()});
    transaction.commit();
}

Recording::~Recording() = default;

void Recording::show_life() const { state_->supervisor->show_life(); }

void Recording::follow_spool() {
    const std::string expected = spool::folder_of(state_->trace);
    const std::string folder = state_->supervisor->spool_folder();
    if (folder.empty()) throw Error{expected + " has been deleted"};
    if (folder == expected) return;
    if (trace_named_by(folder) == folder) throw Error{expected + " has been renamed to " + folder};
    state_->trace = trace_named_by(folder);
}

const std::string& Recording::trace() const { return state_->trace; }

bool Recording::is_up_to_date() const { return state_->up_to_date; }

FoldResult Recording::step() {
    state_->up_to_date = false;
    try {
        state_->fold({.lock_wait_ms = 1000});
        state_->up_to_date = true;
    } catch (const Busy&) {
        // Someone else is folding or reading; the next step catches up.
    }
    state_->last.finished = false;
    return state_->last;
}

FoldResult Recording::finish(const Progress& progress) {
    // A launcher may return while the ranks that it has killed are still dying.
    wait_for_processes(state_->trace, 2, true);
    state_->supervisor.reset();
    state_->fold({.job_ended = true, .progress = progress});
    return state_->last;
}

}  // namespace lockstep
