#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "launch/command_line.hpp"
#include "launch/temporary_folder.hpp"
#include "replay/run/issuers.hpp"
#include "replay/run/launcher.hpp"
#include "replay/run/outcomes.hpp"
#include "replay/run/second_look.hpp"
#include "store/fold.hpp"
#include "store/trace_file.hpp"

namespace lockstep::replay {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Once a rank has failed, those that wait for it are not given the whole timeout.
constexpr Seconds patience_after_failure = 3s;
constexpr Seconds patience_at_start = 120s;
constexpr Seconds patience_at_exit = 10s;

// The replay's folder. Other hosts do not see this one's /tmp, so under a launcher it lies in the working directory.
class ReplayFolder : public TemporaryFolder {
public:
    explicit ReplayFolder(bool shared)
        : TemporaryFolder{shared ? "." : inherited("TMPDIR", "/tmp"), "lockstep-replay"} {}

    void pulse() {
        const int file = open(pulse_path(path()).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        ++pulses_;
        [[maybe_unused]] const ssize_t written = write(file, &pulses_, sizeof pulses_);
        close(file);
    }

private:
    uint64_t pulses_ = 0;
};

void start_recording(std::optional<Recording>& recording, const std::string& path, const std::string& run_id,
                     const Plan& plan) {
    if (std::filesystem::exists(path) && !is_trace(path)) {
        throw Error{fmt::format("{} exists and is not a trace; choose another name for the replay's own", path)};
    }
    recording.emplace(path, run_id, "replay of " + plan.title, true);
}

// The end of what the job printed.
std::string output_of(const Job& job, const Plan& plan, const std::string& folder) {
    constexpr size_t most_bytes = 4000;
    const std::string text = job.standard_output() + job.standard_error() + errors_of_ranks(plan, folder);
    return text.size() <= most_bytes ? text : text.substr(text.size() - most_bytes);
}

bool has_failed(const Logbook& logbook) {
    return logbook.status.signal != 0 || logbook.status.exited ||
           std::ranges::any_of(logbook.reports,
                               [](const Report& report) { return report.result.outcome == Outcome::error; });
}

Seconds patience(const std::vector<Logbook>& logbooks, const RunOptions& options) {
    const auto in_phase = [&](Phase phase) {
        return std::ranges::count(logbooks, phase, [](const Logbook& logbook) { return logbook.status.phase; });
    };
    const Seconds timeout{options.timeout_s};
    if (in_phase(Phase::gave_up) > 0) return 0s;
    // A scheduler may keep the job in its queue for any length of time.
    if (in_phase(Phase::absent) == std::ssize(logbooks) && !options.launcher.empty()) return Seconds::max();
    if (in_phase(Phase::absent) + in_phase(Phase::setting_up) > 0) return std::max(timeout, patience_at_start);
    if (in_phase(Phase::done) == std::ssize(logbooks)) return patience_at_exit;
    return std::ranges::any_of(logbooks, has_failed) ? std::min(timeout, patience_after_failure) : timeout;
}

// Returns once the job has ended, stands still or is cancelled.
Observation watch(Job& job, ReplayFolder& folder, const Plan& plan, const RunOptions& options) {
    size_t all_steps = 1;
    for (const std::vector<Step>& script : plan.scripts) all_steps += script.size();
    const std::chrono::milliseconds interval{std::max(20, plan.ranks() / 4)};
    Observation seen;
    uint64_t last_progress = 0;
    // Time in which this process did not run, as after Ctrl-Z, does not count.
    for (auto last_look = Clock::now(); options.cancel == nullptr || !*options.cancel;) {
        folder.pulse();
        seen.ending = job.wait_for(interval);
        seen.logbooks.clear();
        uint64_t progress = 0;
        size_t steps = 0;
        for (int32_t rank = 0; rank < plan.ranks(); ++rank) {
            const Status& status = seen.logbooks.emplace_back(read_logbook(folder.path(), rank)).status;
            progress += status.progress;
            steps += status.step;
        }
        if (options.progress) options.progress(static_cast<double>(steps) / static_cast<double>(all_steps));
        const Seconds passed = std::min<Seconds>(Clock::now() - last_look, interval + 1s);
        last_look = Clock::now();
        seen.standstill_s = progress == last_progress ? seen.standstill_s + passed.count() : 0;
        last_progress = progress;
        if (seen.ending || Seconds{seen.standstill_s} > patience(seen.logbooks, options)) break;
    }
    seen.standstill_s = std::min(seen.standstill_s, patience(seen.logbooks, options).count());
    return seen;
}

void throw_if_it_never_ran(const Observation& seen, const JobOptions& job, const std::string& output) {
    for (const Logbook& logbook : seen.logbooks) {
        if (logbook.status.phase == Phase::gave_up) throw Error{logbook.status.message.data()};
    }
    for (const Logbook& logbook : seen.logbooks) {
        if (logbook.status.phase != Phase::absent && logbook.status.phase != Phase::setting_up) continue;
        // A rank may crash while a slower one is still starting.
        const auto crashed = [](const Logbook& other) {
            return other.status.signal != 0 && other.status.phase == Phase::in_call;
        };
        if (std::ranges::any_of(seen.logbooks, crashed)) return;
        std::string said = output;
        std::ranges::replace(said, '\n', ' ');
        throw Error{
            fmt::format("the replay did not start: `{}` {}{}", command_text(job.command),
                        seen.ending ? fmt::format("ended with status {}", seen.ending->exit_status()) : "stood still",
                        said.empty() ? "" : ", and said: " + said)};
    }
}

}  // namespace

Result run(const Plan& plan, const RunOptions& options) {
    ReplayFolder folder{!options.launcher.empty()};
    const Issuer issuer = issuer_for(plan, options);
    const JobOptions job_options = job_for(plan, issuer, options, folder.path());
    std::optional<Recording> recording;
    if (!options.trace_path.empty()) start_recording(recording, options.trace_path, run_id_of(folder.path()), plan);
    write_plan(folder.path(), plan);

    Job job{job_options};
    Observation seen = watch(job, folder, plan, options);
    seen.issuer = issuer;
    // Taken first, because ending the job makes the launcher complain.
    const std::string output = output_of(job, plan, folder.path());
    job.end(3s);
    if (recording) recording->finish();
    recording.reset();
    if (options.progress) options.progress(1);
    if (options.cancel != nullptr && *options.cancel) return {.cancelled = true};
    throw_if_it_never_ran(seen, job_options, output);

    Result result = result_of(plan, seen);
    result.issuer = issuer;
    add_issuers_account(plan, seen, folder.path(), result);
    result.job_output = output;
    result.trace_path = options.trace_path;
    // This fills the trace's view of findings.
    if (!options.trace_path.empty()) static_cast<void>(TraceFile{options.trace_path});
    if (result.cause == Cause::library) confirm_blame(plan, options, folder.path(), result);
    return result;
}

}  // namespace lockstep::replay
