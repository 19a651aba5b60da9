#include "capture/front/process_recorder.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>

#include "capture/front/devices.hpp"
#include "capture/front/endings.hpp"
#include "capture/front/hooks.hpp"
#include "capture/front/launcher.hpp"
#include "capture/front/mpi_library.hpp"
#include "capture/front/thread_numbers.hpp"
#include "capture/front/variables.hpp"
#include "model/error.hpp"
#include "model/text.hpp"

namespace lockstep::capture {
namespace {

// In one write, so that the lines of several ranks do not mix.
void print_line(std::string_view text) {
    const std::string line = "lockstep: " + printable(text) + "\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

std::string absolute(const std::string& path) {
    char folder[PATH_MAX];
    return path.starts_with('/') || getcwd(folder, sizeof folder) == nullptr ? path : folder + ("/" + path);
}

// A relative name means the folder where the process started, wherever it has gone since.
char starting_folder[PATH_MAX];
__attribute__((constructor)) void remember_starting_folder() {
    if (getcwd(starting_folder, sizeof starting_folder) == nullptr) starting_folder[0] = '\0';
}

// True for the first process to ask. The others are held until that one has ended, so that none takes the job down
// under its report.
bool wins_the_report(const std::string& trace) {
    constexpr int most_polls = 1200;
    constexpr useconds_t poll_us = 50'000;
    const int file = open((spool::folder_of(trace) + "/" + spool::claim_file_name).c_str(), O_RDWR | O_CLOEXEC);
    if (flock(file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return true;
    for (int poll = 0; poll < most_polls && flock(file, LOCK_SH | LOCK_NB) != 0; ++poll) usleep(poll_us);
    return false;
}

}  // namespace

ProcessRecorder::ProcessRecorder() : configuration_{read_configuration()} {
    every_call_is_unusual_ = settings().stacks || settings().payload == PayloadMode::full;
}

void ProcessRecorder::open_spool(const Membership& membership) {
    std::string run_id = environment(variable::run_id);
    if (run_id.empty()) run_id = launcher_run_id(membership.world_size);
    std::string wanted = environment(variable::trace);
    if (wanted.empty()) wanted = spool::default_trace_name(program_name(), run_id);
    if (!wanted.starts_with('/') && starting_folder[0] == '/') wanted = starting_folder + ("/" + wanted);
    trace_ = wanted = absolute(wanted);
    trace_ = spool::claim_or_rename(wanted, run_id);
    start_unnumbered_threads([&] {
        writer_ = spool::Writer::open({.trace = trace_,
                                       .run_id = run_id,
                                       .rank = membership.rank,
                                       .world_size = membership.world_size,
                                       .library = membership.library,
                                       .threads_call = membership.threads_call,
                                       .max_bytes = configuration_.max_bytes,
                                       .warn = [this](std::string_view text) { warn_of_spool(text); },
                                       .busy_threads = [this] { return watches_threads_ ? busy_threads_.look() : 0; }})
                      .release();
    });
    if (membership.rank != 0) return;
    if (trace_ != wanted) {
        warn(wanted + " belongs to another run, so this one is recorded to " + trace_);
    } else if (!settings().supervised) {
        warn("recording to " + trace_);
    }
}

void ProcessRecorder::join(const Membership& membership) noexcept {
    const std::lock_guard lock{mutex_};
    if (membership.threads_call) threads_call_ = true;
    if (membership.threads_call && membership.helpers_known) watches_threads_ = true;
    if (rank_ != unknown_rank) {
        if (writer() != nullptr) writer()->add_library(membership.library, membership.threads_call);
        return;
    }
    rank_ = membership.rank;
    if (membership.rank == 0) {
        for (const std::string& complaint : configuration_.complaints) warn(complaint);
    }
    try {
        open_spool(membership);
    } catch (const std::exception& error) {
        safely([&] {
            if (spool::first_to_warn(trace_, membership.rank))
                warn(std::string{error.what()} + "; the job goes on unrecorded");
        });
        return;
    }
    for (const Gap& early : early_gaps_) writer()->gap(early);
    watch_for_ending();
}

void ProcessRecorder::warn_of_spool(std::string_view text) {
    spool_failed_ = true;
    // `lockstep run` sees for itself that the folder is gone.
    if (!settings().supervised || access(spool::folder_of(trace_).c_str(), F_OK) == 0) warn(text);
}

void ProcessRecorder::warn(std::string_view text) noexcept {
    try {
        const std::lock_guard lock{warning_mutex_};
        if (warned_.emplace(text).second) print_line(text);
    } catch (const std::exception&) {
        // Out of memory, and so out of ways to say it.
    }
}

void ProcessRecorder::gap(const Gap& gap) noexcept {
    // `lockstep run` reports gaps itself, and otherwise one line per job is enough.
    const int32_t rank = rank_ != unknown_rank ? rank_.load() : launcher_rank().value_or(0);
    if (rank == 0 && (!settings().supervised || writer() == nullptr)) warn(gap.text);
    safely([&] {
        const std::lock_guard lock{mutex_};
        if (writer() != nullptr) return writer()->gap(gap);
        if (std::ranges::count(early_gaps_, gap) == 0) early_gaps_.push_back(gap);
    });
}

void ProcessRecorder::give_up(const char* why) noexcept {
    warn(std::string{"Recording stops here, and the job goes on: "} + why);
    if (writer() == nullptr) return;
    writer()->gap({GapKind::cut_short, std::string{"The tracer stopped recording: "} + why + "."});
    writer()->close();
}

void ProcessRecorder::note_ending(Ending ending) noexcept {
    if (writer() != nullptr && !ended_.exchange(true)) writer()->end(ending);
}

void ProcessRecorder::note_signal(Ending ending) noexcept {
    if (!ended_) ended_by_signal_ = true;
    note_ending(ending);
}

void ProcessRecorder::note_survival() noexcept {
    if (writer() == nullptr || !ended_by_signal_.exchange(false)) return;
    writer()->retract_end();
    ended_ = false;
}

void ProcessRecorder::note_exit(int status) noexcept {
    if (writer() == nullptr) return;
    // An abort or a signal handler may leave from anywhere, where no lock can be taken.
    const bool orderly = !ended_;
    note_ending({EndKind::exited, status});
    if (!orderly || !fold_at_exit_.exchange(false)) return;
    writer()->close();
    // What stopped the recording would stop the fold too, and the user has been told.
    if (rank_ != 0 || spool_failed_) return;
    safely([&] {
        if (access((spool::folder_of(trace_) + "/" + spool::warned_file_name).c_str(), F_OK) == 0) return;
        run_lockstep({"fold", trace_, "--wait", "2"});
    });
}

void ProcessRecorder::report_guard_stop(std::string_view reason) noexcept {
    constexpr useconds_t time_for_other_ranks_us = 200'000;
    note_ending({EndKind::guard, 0});
    safely([&] {
        if (!wins_the_report(trace_)) return;
        print_line(reason);
        usleep(time_for_other_ranks_us);
        if (!settings().supervised && writer() != nullptr) run_lockstep({"check", trace_});
    });
}

void ProcessRecorder::run_lockstep(std::vector<std::string> arguments) const {
    const std::string program = own_folder().substr(0, own_folder().rfind('/')) + "/bin/lockstep";
    arguments.insert(arguments.begin(), program);
    std::vector<char*> words(arguments.size() + 1);
    std::ranges::transform(arguments, words.begin(), [](std::string& word) { return word.data(); });
    std::vector<char*> variables;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        if (!text.starts_with("LD_PRELOAD=")) variables.push_back(*entry);
    }
    variables.push_back(nullptr);

    // Standard output is the job's.
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    pid_t child = 0;
    const int error = posix_spawn(&child, program.c_str(), &actions, nullptr, words.data(), variables.data());
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
        return print_line("cannot start " + program + ": " + std::strerror(error) +
                          ". Nothing is lost; run: lockstep check " + shell_quoted(trace_));
    }
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
}

Hook* ProcessRecorder::hook_named(std::string_view name) noexcept {
    const auto found = std::ranges::find_if(all_hooks(), [&](const Hook& hook) { return hook.name == name; });
    return found != all_hooks().end() ? &*found : nullptr;
}

void* ProcessRecorder::mpi_symbol(const char* name) noexcept { return find_mpi_symbol(name); }

std::string_view ProcessRecorder::mpi_name() noexcept { return loaded_mpi_name(); }

ChannelPtr ProcessRecorder::mpi_channel(uintptr_t comm) noexcept {
    return safely([&] { return mpi_is_bound && back_end.channel_of != nullptr ? back_end.channel_of(comm) : nullptr; });
}

bool ProcessRecorder::cuda_loaded() noexcept { return cuda_driver_loaded(); }

Device ProcessRecorder::device_of(const void* address) noexcept { return query_device(address); }

void ProcessRecorder::start_helper_threads(const std::function<void()>& start) { start_unnumbered_threads(start); }

ProcessRecorder& recorder() {
    static ProcessRecorder& only = *new ProcessRecorder;
    return only;
}

}  // namespace lockstep::capture

lockstep::capture::Recorder* lockstep_recorder_v1() noexcept { return &lockstep::capture::recorder(); }
