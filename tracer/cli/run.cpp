#include <fmt/core.h>
#include <sys/random.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "analysis/checker/checked_run.hpp"
#include "analysis/report.hpp"
#include "cli/command.hpp"
#include "cli/job_watch.hpp"
#include "cli/progress.hpp"
#include "cli/recording_options.hpp"
#include "cli/suppress_option.hpp"
#include "interface/launchers.hpp"
#include "interface/variables.hpp"
#include "launch/caught_signals.hpp"
#include "launch/command_line.hpp"
#include "launch/coverage.hpp"
#include "launch/forwarding.hpp"
#include "launch/own_files.hpp"
#include "launch/process_tree.hpp"
#include "launch/tracer_environment.hpp"
#include "spool/location.hpp"
#include "store/fold.hpp"

namespace lockstep::cli {
namespace {

using namespace std::chrono_literals;

// As env, nice and timeout have it, so that it stands apart from a job's own status.
constexpr int exit_own_failure = 125;

struct RunOptions {
    RecordingOptions recording;
    SuppressOption suppress;
    Suppressions suppressions;  // read before the job starts
    bool force = false;
    bool view = false;
    std::string on_hang = "report";
    std::optional<int64_t> error_exitcode;
    std::vector<std::string> command;
};

struct Outcome {
    int status = 0;
    bool killed_for_hang = false;
};

std::string new_run_id() {
    auto bits = static_cast<uint32_t>(std::chrono::system_clock::now().time_since_epoch().count() ^ getpid());
    std::ignore = getrandom(&bits, sizeof bits, GRND_NONBLOCK);
    return fmt::format("{:08x}", bits);
}

void validate(const RunOptions& options) {
    options.recording.validate();
    if (options.command.empty()) throw Error{"there is no command to run. Try: lockstep run -- mpirun -n 4 ./app"};
    if (options.command[0].starts_with('-')) {
        throw Error{fmt::format("there is no option {}; see lockstep run --help", options.command[0])};
    }
    if (const int64_t code = options.error_exitcode.value_or(0); code < 0 || code > 255) {
        throw Error{fmt::format("--error-exitcode takes a status from 0 to 255, not {}", code)};
    }
    if (options.view && !find_program(own_path("bin/lockstep-viewer"))) {
        throw Error{"--view needs the viewer, and this Lockstep was built without it. Use lockstep watch instead"};
    }
    const std::filesystem::path trace = options.recording.trace;
    std::error_code unknown;
    if (std::filesystem::is_directory(trace, unknown)) {
        throw Error{fmt::format("{} is a folder; -o takes the name of the trace file", trace.string())};
    }
    if (trace.has_parent_path() && !std::filesystem::is_directory(trace.parent_path(), unknown)) {
        throw Error{
            fmt::format("cannot write {}: there is no folder {}", trace.string(), trace.parent_path().string())};
    }
    if (options.view) std::ignore = options.suppress.as_variable();
    // Before --force removes anything.
    require_program(options.command[0]);
}

JobOptions traced_job(const RunOptions& options) {
    JobOptions job{.command = options.command, .environment = tracer_environment()};
    job.environment.merge(options.recording.variables());
    job.environment[variable::supervised] = "1";
    if (const std::optional<std::string> advice = forward_to_remote_ranks(job)) say(*advice);
    return job;
}

// For `mpirun -n 4 lockstep run -- ./app`: the ranks record one trace together, as they do after `lockstep env`.
[[noreturn]] void become_traced_rank(const RunOptions& options) {
    if (launcher_rank().value_or(0) == 0) {
        say("started once for each rank, so the job is only recorded. For a report and a watch for hangs, put lockstep "
            "run in front of the launcher.");
    }
    EnvironmentChanges environment = tracer_environment();
    if (inherited(variable::supervised).empty()) environment.merge(options.recording.variables());
    if (!options.suppress.files.empty()) environment[variable::suppress] = options.suppress.as_variable();
    become(options.command, environment);
}

// The window stays when the job and this program have ended.
void open_viewer(const RunOptions& options) {
    Job{{.command = {own_path("bin/lockstep-viewer"), "--wait", std::filesystem::absolute(options.recording.trace)},
         .environment = {{variable::suppress, options.suppress.as_variable()}},
         .own_session = true}}
        .release();
}

void end_leftovers(Job& job, JobStatus status) {
    // A launcher's daemons and a script's pipes need a moment, unless whoever would end them is dead.
    const size_t left = job.wait_for_leftovers(status.signal == 0 ? 2s : 0s);
    if (left == 0) return;
    if (status.exit_status() == 0) {
        say(fmt::format("the command has ended; ending {} that it left running",
                        left == 1 ? "a process" : fmt::format("{} processes", left)));
    }
    job.end();
}

Outcome supervise(Job& job, JobWatch* watch) {
    catch_interrupt();
    for (bool interrupted = false;;) {
        const std::optional<JobStatus> status = job.wait_for(100ms);
        for (const CaughtSignal caught : take_signals()) {
            if (caught.number == SIGINT && watch != nullptr && !std::exchange(interrupted, true))
                watch->note_interrupt();
            if (caught.from_terminal) continue;
            if (caught.number == SIGINT) {
                job.interrupt();
            } else {
                job.send(caught.number);
            }
        }
        if (status) {
            end_leftovers(job, *status);
            return {.status = status->exit_status()};
        }
        if (watch != nullptr && watch->job_is_lost()) return {job.end().exit_status(), true};
    }
}

void explain_empty_trace(const RunOptions& options, const Outcome& outcome) {
    const std::vector<std::string> obstacles = inspect_command(options.command).obstacles;
    if (!obstacles.empty()) {
        say("nothing was recorded.");
        for (const std::string& obstacle : obstacles) say(obstacle);
    } else if (outcome.status != 0) {
        say(
            fmt::format("nothing was recorded: the command ended with status {} before any process used MPI, NCCL or "
                        "torch.distributed.",
                        outcome.status));
    } else {
        say("nothing was recorded: no process was seen to use MPI, NCCL or torch.distributed. If some did, they may "
            "have lost LD_PRELOAD or PYTHONPATH on the way.");
        say(fmt::format("ranks on hosts that do not share this folder have left {} there, for lockstep merge.",
                        spool::folder_of(options.recording.trace)));
        say("to see what would go untraced: lockstep doctor " + command_text(options.command));
    }
}

// Returns whether there are errors.
bool report(const TraceFile& file, const std::string& path, const Suppressions& suppressions) {
    const CheckedRun shown = suppressions.applied_to(file.run());
    const auto& [trace, analysis] = *shown.verdict();
    const ReportOptions options{.trace_path = path,
                                .colour = isatty(STDERR_FILENO) != 0 && inherited("NO_COLOR").empty()};
    std::fputs(report_text(trace, analysis, options).c_str(), stderr);
    return analysis.count(Severity::error) > 0;
}

int status_with_verdict(const RunOptions& options, const Outcome& outcome, bool errors) {
    const auto for_errors = static_cast<int>(options.error_exitcode.value_or(exit_errors_found));
    // The status of a job that Lockstep ended is not its own, but it must not pass for a success.
    if (outcome.killed_for_hang) return for_errors != 0 ? for_errors : exit_errors_found;
    return outcome.status == 0 && errors ? for_errors : outcome.status;
}

// A job does not fail for want of a trace, unless the user has said that its status carries the verdict.
int status_without_verdict(const RunOptions& options, const Outcome& outcome) {
    const int status = status_with_verdict(options, outcome, false);
    return status == 0 && options.error_exitcode.value_or(0) != 0 ? exit_own_failure : status;
}

Outcome run_watched(const RunOptions& options, const JobOptions& job_options, Recording& recording) {
    const RecordingOptions& wanted = options.recording;
    if (options.view) open_viewer(options);
    Job job{job_options};
    std::optional<JobWatch> watch;
    try {
        watch.emplace(recording,
                      JobWatch::Options{wanted.hang_after_seconds(), options.on_hang == "kill", options.suppressions});
    } catch (const std::exception& error) {
        say("warning: nothing watches the job for hangs: " + cause_of(error));
    }
    const Outcome outcome = supervise(job, watch ? &*watch : nullptr);
    // What Ctrl-C leaves unfolded from here on, the next command folds.
    stop_catching_signals();
    return outcome;
}

// For a job whose trace could not be finished or loaded.
int conclude_from_spool(const RunOptions& options, const Outcome& outcome, const std::string& trace,
                        const std::string& trouble, bool warned) {
    try {
        const bool errors =
            report(TraceFile{trace, TraceFile::SpoolOnly{.job_ended = true}}, trace, options.suppressions);
        if (!warned) say(fmt::format("warning: the report is from the spool of {}: {}", trace, trouble));
        say(fmt::format("the trace is {} with its spool, which the next command folds in", trace));
        return status_with_verdict(options, outcome, errors);
    } catch (const std::exception&) {
        say(warned ? "there is no report, for the reason given above. Once that is mended, lockstep check gives one"
                   : fmt::format("warning: there is no report on {}: {}", trace, trouble));
    }
    return status_without_verdict(options, outcome);
}

int conclude(const RunOptions& options, const Outcome& outcome, std::optional<Recording>& recording) {
    if (!find_spool(*recording)) return status_without_verdict(options, outcome);
    const std::string trace = recording->trace();
    const bool warned = access((spool::folder_of(trace) + "/" + spool::warned_file_name).c_str(), F_OK) == 0;
    std::string trouble;
    try {
        const FoldResult folded = recording->finish(terminal_progress());
        recording.reset();
        for (const std::string& problem : folded.problems) say("warning: " + problem);
        if (folded.processes > 0) {
            const bool errors = report(TraceFile{trace, terminal_progress()}, trace, options.suppressions);
            say("the trace is " + trace);
            return status_with_verdict(options, outcome, errors);
        }
        if (folded.problems.empty()) {
            remove_trace(trace);
            if (!warned) explain_empty_trace(options, outcome);
        } else {
            say(fmt::format("there is no report on {}: no process's record can be read", trace));
        }
        return status_without_verdict(options, outcome);
    } catch (const std::exception& error) {
        trouble = cause_of(error);
    }
    recording.reset();
    return conclude_from_spool(options, outcome, trace, trouble, warned);
}

int run(RunOptions options) {
    RecordingOptions& wanted = options.recording;
    wanted.inherit();
    validate(options);
    options.suppressions = options.suppress.read();
    if (wanted.run_id.empty() && started_as_one_of_several_ranks()) become_traced_rank(options);
    if (wanted.run_id.empty()) wanted.run_id = new_run_id();
    if (wanted.trace.empty()) wanted.trace = spool::default_trace_name(main_program(options.command), wanted.run_id);
    const JobOptions job_options = traced_job(options);
    const spool::Owner owner = spool::owner_of(wanted.trace, wanted.run_id);
    if (owner == spool::Owner::other_program) {
        throw Error{fmt::format("{} exists and is not a Lockstep trace; choose another name with -o", wanted.trace)};
    }
    if (owner == spool::Owner::this_run && !options.force) {
        throw Error{
            fmt::format("{} already has a launch of run {}. Give each host its own name with -o and join them "
                        "with lockstep merge, or replace it with --force",
                        wanted.trace, wanted.run_id)};
    }

    catch_signals();
    std::optional<Recording> recording;
    try {
        recording.emplace(wanted.trace, wanted.run_id, command_text(options.command), options.force);
    } catch (const std::exception& error) {
        const bool job_needs_tracer = wanted.guard || !wanted.repair.empty() || options.on_hang == "kill";
        const bool taken =
            owner != spool::Owner::nobody || spool::owner_of(wanted.trace, wanted.run_id) == spool::Owner::other_run;
        if (taken || job_needs_tracer) throw;
        say(fmt::format("warning: the job runs untraced: {}", cause_of(error)));
        Job job{{.command = options.command}};
        return status_without_verdict(options, supervise(job, nullptr));
    }
    try {
        return conclude(options, run_watched(options, job_options, *recording), recording);
    } catch (const StartError&) {
        recording.reset();
        remove_trace(wanted.trace);
        throw;
    }
}

Action declare(Arguments& arguments) {
    static RunOptions options;
    options.recording.declare(arguments);
    options.suppress.declare(arguments);
    arguments.flag("--force", options.force, "Replace the trace of an earlier run");
    arguments.choice("--on-hang", options.on_hang, {"report", "kill"},
                     "Whether to end a job that stands still with a proven fault [report]");
    arguments.flag("--view", options.view, "Open the viewer on the running job");
    arguments.option("--error-exitcode", options.error_exitcode, "N",
                     "The exit status for errors found in a job that succeeded [1]");
    arguments.rest("COMMAND", options.command, "The job: mpirun, srun, torchrun or a script, with its arguments");
    return [] {
        try {
            return run(options);
        } catch (const StartError& error) {
            say(error.what());
            return error.exit_status;
        }
    };
}

const Command command{"run", "Run a job, record its collectives and print the report", declare, exit_own_failure};

}  // namespace
}  // namespace lockstep::cli
