#include "store/fold.hpp"

#include <memory>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/progress.hpp"
#include "launch/caught_signals.hpp"
#include "launch/own_mpi_job.hpp"
#include "workers/fold_job.hpp"

namespace lockstep::cli {
namespace {

struct Options {
    workers::FoldJob job;
    std::optional<std::string> launcher;
    bool json = false;
};

void print_json(const workers::Report& report) {
    nlohmann::ordered_json json;
    json["finished"] = report.finished;
    json["processes"] = report.processes;
    json["spools"] = report.spools;
    json["files_by_worker"] = report.files;
    json["calls_checked_by_digest"] = report.skimmed_calls;
    json["writer_cpu_ns"] = report.writer_cpu_ns;
    json["bytes"]["headers"] = report.traffic.headers;
    json["bytes"]["loans"] = report.traffic.loans;
    json["bytes"]["rows"] = report.traffic.rows;
    json["bytes"]["digests"] = report.traffic.digests;
    std::puts(json.dump(2).c_str());
}

std::vector<std::string> fold_as_job(Options options) {
    options.job.launcher = launcher_words(options.launcher.value_or(""));
    if (options.job.launcher.empty()) throw Error{"--launcher needs a command, such as \"srun -n 64\""};
    // A signal that reaches only this program must end the workers too.
    catch_signals();
    options.job.is_cancelled = [] { return !take_signals().empty(); };
    const workers::Report report = workers::run(options.job);
    if (options.json) print_json(report);
    return report.problems;
}

std::vector<std::string> fold_here(const Options& options) {
    const workers::FoldJob& job = options.job;
    if (options.json || !job.mpi.empty()) throw Error{"--mpi and --json are about workers, and so need --launcher"};
    wait_for_processes(job.trace, job.wait_seconds, job.job_ended);
    return fold(job.trace, job.job_ended, terminal_progress()).problems;
}

Action declare(Arguments& arguments) {
    const auto options = std::make_shared<Options>();
    workers::FoldJob& job = options->job;
    arguments.required("TRACE", job.trace, "The trace, or its spool");
    arguments.option("--wait", job.wait_seconds, "SECONDS", "First wait this long for the processes to end");
    arguments.flag("--ended", job.job_ended, "The job is over: count silent processes on other hosts as killed");
    arguments.option("--launcher", options->launcher, "COMMAND",
                     "Share the work among the ranks of an MPI job that this starts, such as \"srun -n 64\"");
    arguments.option("--mpi", job.mpi, "NAME", "The workers' MPI: openmpi, mpich or mpiabi; by default the launcher's");
    arguments.flag("--json", options->json, "Print what the workers did, and their traffic");
    return [options] {
        throw_if_any(options->launcher ? fold_as_job(*options) : fold_here(*options));
        return exit_clean;
    };
}

const Command command{"fold", "Move what a job's spool holds into its trace", declare};

}  // namespace
}  // namespace lockstep::cli
