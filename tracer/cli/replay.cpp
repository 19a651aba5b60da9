#include "replay/replay.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "analysis/messages/faults.hpp"
#include "cli/command.hpp"
#include "cli/open_trace.hpp"
#include "cli/progress.hpp"
#include "launch/own_mpi_job.hpp"
#include "model/error.hpp"
#include "model/text.hpp"

namespace lockstep::cli {
namespace {

struct Options {
    std::string trace;
    std::optional<int64_t> finding;
    std::optional<std::string> comm;
    std::optional<std::string> seq;
    bool all = false;
    bool fixed = false;
    std::vector<std::string> edits;
    std::optional<int64_t> ranks;
    std::string backend;
    std::string emit;
    std::string launcher;
    bool json = false;
    replay::RunOptions run;
};

std::atomic<bool> cancelled{false};
std::atomic<int> cancelling_signal{0};

// The job is in a session of its own, so it is this program that must end it.
void cancel_on_signals() {
    const auto cancel = +[](int signal) {
        cancelling_signal = signal;
        cancelled = true;
    };
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
        if (std::signal(signal, cancel) == SIG_IGN) std::signal(signal, SIG_IGN);
    }
}

int32_t positive(const char* option, int64_t value) {
    if (value < 1 || value > INT_MAX) throw Error{fmt::format("{} needs a number from 1 up, not {}", option, value)};
    return static_cast<int32_t>(value);
}

// If a finding's messages are not among the latest, the verdict has them.
std::shared_ptr<const Excerpt> excerpt_for(const Options& options, const CheckedRun& run) {
    std::shared_ptr<const Excerpt> whole = run.with_messages(run.whole(), replay::most_messages);
    if (options.all || options.comm || options.seq) return whole;
    const std::vector<Finding>& findings = whole->analysis.findings;
    const auto finding =
        options.finding ? std::ranges::find(findings, *options.finding, &Finding::id) : findings.begin();
    const auto is_missing = [&](const RankGroup& group) {
        return group.message && !message_at(whole->trace, {group.message->log, group.message->number});
    };
    return finding != findings.end() && std::ranges::any_of(finding->groups, is_missing) ? run.verdict() : whole;
}

replay::Request request_of(const Options& options, const Trace& trace, const Analysis& analysis) {
    replay::Request request{
        .selection = {.all = options.all}, .this_machine = options.launcher.empty(), .trace_path = options.trace};
    if (options.finding) request.selection.finding = positive("--finding", *options.finding);
    if (options.comm || options.seq) {
        request.selection.ranges = {
            replay::find_range(trace, analysis, options.comm.value_or(""), options.seq.value_or(""))};
    }
    for (const std::string& edit : options.edits) request.edits.push_back(replay::parse_edit(edit));
    if (options.ranks) request.most_ranks = positive("--ranks", *options.ranks);
    return request;
}

void check_options(const Options& options) {
    if ((options.finding ? 1 : 0) + (options.comm || options.seq ? 1 : 0) + (options.all ? 1 : 0) > 1) {
        throw Error{"choose the calls in one way: --finding, --comm and --seq, or --all"};
    }
    if (!options.run.mpi.empty() && (options.backend == "torch" || !options.run.python.empty())) {
        throw Error{"--mpi chooses the library of --backend mpi, and does not go with --backend torch or --python"};
    }
    if (options.backend == "mpi" && !options.run.python.empty()) {
        throw Error{"--python chooses the Python of --backend torch, and does not go with --backend mpi"};
    }
    if (options.backend == "torch" && options.emit.ends_with(".c")) {
        throw Error{"a reproducer for torch.distributed is in Python; end its name with .py"};
    }
    if (!(options.run.timeout_s > 0)) throw Error{"--timeout needs a number of seconds above 0"};
    for (const std::string& output : {options.run.trace_path, options.emit}) {
        std::error_code unrelated;
        if (output == options.trace || std::filesystem::equivalent(output, options.trace, unrelated)) {
            throw Error{fmt::format("{} is the trace being replayed; choose another name to write to", output)};
        }
    }
}

void emit(const replay::Plan& plan, const std::string& path, const replay::RunOptions& options) {
    const std::string source = replay::reproducer(plan, replay::language_of(path), options);
    std::ofstream file{path};
    file << source;
    file.close();
    if (!file) throw Error{fmt::format("cannot write {}: {}", path, std::strerror(errno))};
    fmt::print(stderr, "lockstep: wrote {}; its first lines say how to run it\n", printable(path));
}

replay::Result run_until_signal(const replay::Plan& plan, replay::RunOptions options) {
    options.cancel = &cancelled;
    options.progress = [progress = terminal_progress()](double fraction) {
        if (progress) progress("replaying", fraction);
    };
    replay::Result result = replay::run(plan, options);
    if (result.cancelled) {
        std::signal(cancelling_signal, SIG_DFL);
        std::raise(cancelling_signal);
    }
    return result;
}

int replay_calls(Options options) {
    check_options(options);
    if (!options.launcher.empty()) options.run.launcher = launcher_words(options.launcher);
    if (!options.backend.empty()) {
        options.run.issuer = options.backend == "torch" ? replay::Issuer::torch : replay::Issuer::mpi;
    }
    OpenedTrace opened{options.trace};
    const std::shared_ptr<const Excerpt> excerpt = excerpt_for(options, opened.run());
    const auto& [trace, analysis] = *excerpt;
    replay::DataReader read_data;
    if (const TraceFile* file = opened.file()) read_data = [file](uint64_t key) { return file->read_data(key); };

    const replay::Request as_recorded = request_of(options, trace, analysis);
    replay::Request request = as_recorded;
    request.fixed = options.fixed;
    const replay::PlanPtr plan = replay::make_plan(trace, analysis, request, read_data);
    if (!options.emit.empty()) replay::confirm_fix(*plan, {});
    if (!options.emit.empty()) emit(*plan, options.emit, options.run);
    if (!options.emit.empty() && !options.json) return exit_clean;

    cancel_on_signals();
    std::optional<replay::Result> before;
    if (options.fixed) {
        replay::RunOptions unrecorded = options.run;
        unrecorded.trace_path.clear();
        before = run_until_signal(*replay::make_plan(trace, analysis, as_recorded, read_data), unrecorded);
        replay::confirm_fix(*plan, *before);
    }
    const replay::Result result = run_until_signal(*plan, options.run);
    print((options.json ? replay::result_json : replay::result_text)(result, before ? &*before : nullptr));
    return result.outcome == replay::Outcome::clean ? exit_clean : exit_errors_found;
}

Action declare(Arguments& arguments) {
    const auto options = std::make_shared<Options>();
    arguments.required("TRACE", options->trace, "A trace, or logs that `import` reads");
    arguments.option("--finding", options->finding, "N", "The finding to replay; by default the first error");
    arguments.option("--comm", options->comm, "NAME",
                     "The calls of this communicator, by name or id; by default the world");
    arguments.option("--seq", options->seq, "N[-M]", "The call with this sequence number, or a range of them");
    arguments.flag("--all", options->all, "The whole run");
    arguments.flag("--fixed", options->fixed, "Also run the calls with the fix that the finding determines, if any");
    arguments.option("--set", options->edits, "KEY=VALUE,...", "Change arguments by hand, as in rank=2,count=100");
    arguments.option("--ranks", options->ranks, "N", "Shrink the job to at most this many ranks");
    arguments.option("--emit", options->emit, "FILE",
                     "Write a stand-alone reproducer, FILE.c or FILE.py, and run nothing");
    arguments.choice("--backend", options->backend, {"mpi", "torch"},
                     "What issues the calls, and what FILE.py imports; by default MPI where one is installed");
    arguments.option("--python", options->run.python, "PROGRAM",
                     "The Python for --backend torch; by default the python3 on PATH");
    arguments.option("--mpi", options->run.mpi, "NAME",
                     "openmpi, mpich or mpiabi; by default the one that recorded the trace");
    arguments.option("--launcher", options->launcher, "COMMAND",
                     "Start the job with this in place of mpirun, such as srun or torchrun");
    arguments.option("--timeout", options->run.timeout_s, "SECONDS", "Call this long without progress a hang (10)");
    arguments.option("-o,--output", options->run.trace_path, "TRACE", "Record the replay itself in this trace");
    arguments.flag("--json", options->json, "Print the result as JSON");
    return [options] { return replay_calls(*options); };
}

const Command command{"replay", "Run recorded calls again, try a fix, or write a reproducer", declare};

}  // namespace
}  // namespace lockstep::cli
