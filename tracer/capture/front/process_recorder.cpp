#include "capture/front/process_recorder.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>
#include <memory>

#include "capture/front/announcements.hpp"
#include "capture/front/devices.hpp"
#include "capture/front/endings.hpp"
#include "capture/front/hooks.hpp"
#include "capture/front/launcher.hpp"
#include "capture/front/mpi_library.hpp"
#include "capture/front/sole_reporter.hpp"
#include "capture/front/thread_numbers.hpp"
#include "capture/payload/payload_recorder.hpp"
#include "capture/rerun/feed_client.hpp"
#include "capture/stacks/failures.hpp"
#include "capture/stacks/sampler.hpp"
#include "interface/variables.hpp"
#include "model/error.hpp"
#include "model/text.hpp"
#include "spool/unseen_child.hpp"

namespace lockstep::capture {
namespace {

std::string absolute(const std::string& path) {
    char folder[PATH_MAX];
    return path.starts_with('/') || getcwd(folder, sizeof folder) == nullptr ? path : folder + ("/" + path);
}

// A relative name means the folder where the process started, wherever it has gone since.
char starting_folder[PATH_MAX];
__attribute__((constructor)) void remember_starting_folder() {
    if (getcwd(starting_folder, sizeof starting_folder) == nullptr) starting_folder[0] = '\0';
}

// A thread that held the lock is not in the child, and may have left the data half changed.
template <typename Mutex, typename Data>
void abandon_if_locked(Mutex& mutex, Data& data) {
    if (mutex.try_lock()) return mutex.unlock();
    std::construct_at(&mutex);
    std::construct_at(&data);
}

}  // namespace

ProcessRecorder::ProcessRecorder() noexcept {
    safely([&] {
        configuration_ = read_configuration();
        connect_feed();
    });
    every_call_is_unusual_ = settings().payload == PayloadMode::full || feed_ != nullptr;
    pthread_atfork(nullptr, nullptr, [] { recorder().free_locks_after_fork(); });
}

void ProcessRecorder::free_locks_after_fork() noexcept {
    abandon_if_locked(mutex_, early_gaps_);
    abandon_if_locked(warning_mutex_, warned_);
    abandon_if_locked(offers_mutex_, offers_);
    for (MessageRecorder& messages : messages_) messages.free_lock_after_fork();
}

void ProcessRecorder::open_spool(const Membership& membership) {
    std::string run_id = environment(variable::run_id);
    if (run_id.empty()) run_id = launcher_run_id(membership.world_size);
    std::string wanted = environment(variable::trace);
    if (wanted.empty()) wanted = spool::default_trace_name(program_name(), run_id);
    if (!wanted.starts_with('/') && starting_folder[0] == '/') wanted = starting_folder + ("/" + wanted);
    trace_ = wanted = absolute(wanted);
    trace_ = spool::claim_or_rename(wanted, run_id);
    const std::string copier = own_folder() + "/lockstep/lockstep-copier";
    start_unnumbered_threads([&] {
        writer_ =
            spool::Writer::open({.trace = trace_,
                                 .run_id = run_id,
                                 .rank = membership.rank,
                                 .world_size = membership.world_size,
                                 .library = membership.library,
                                 .threads_call = membership.threads_call,
                                 .max_bytes = configuration_.max_bytes,
                                 .paths = configuration_.paths,
                                 .keeps_stacks = true,
                                 .messages = settings().messages ? spool::MessagesKept::all : spool::MessagesKept::tail,
                                 .warn = [this](std::string_view text) { warn_of_spool(text); },
                                 .out_of_memory = [this] { run_out_of_memory(); },
                                 .on_beat =
                                     [this] {
                                         list_offered_targets();
                                         look_at_devices();
                                         collect_payloads();
                                     },
                                 .copier = copier})
                .release();
    });
    if (settings().payload != PayloadMode::none) {
        payloads_ =
            new PayloadRecorder{*writer(), *this, configuration_.max_bytes, own_folder() + "/lockstep/scan.fatbin"};
    }
    if (membership.rank != 0) return;
    if (const int error = writer()->copier_error(); error != 0) {
        const std::string cause = error == ECHILD ? "it would become a child of this process" : std::strerror(error);
        warn("cannot start " + copier + ": " + cause + ". The job is recorded, but SIGKILL may lose its last second");
    }
    if (trace_ != wanted) {
        warn(wanted + " belongs to another run, so this one is recorded to " + trace_);
    } else if (!settings().supervised) {
        warn("recording to " + trace_);
    }
}

void ProcessRecorder::join(const Membership& membership) noexcept {
    const KeptErrno kept;
    const std::lock_guard lock{mutex_};
    if (membership.threads_call) threads_call_ = true;
    if (rank_ == unknown_rank) {
        start_recording(membership);
    } else if (writer() != nullptr) {
        writer()->add_library(membership.library, membership.threads_call);
    }
    if (membership.threads_call && membership.helpers_known) watches_busy_threads_ = true;
    safely([&] { start_answers(membership); });
}

void ProcessRecorder::start_lookout() {
    auto* const sampler = new Sampler{*writer(), spool::folder_of(trace_) + "/" + spool::request_file_name};
    const auto look = [this, sampler] {
        if (watches_busy_threads_) writer()->set_busy_threads(busy_threads_.look(writer()->head()));
        sampler->look();
    };
    start_unnumbered_threads([&] { writer()->start_lookout(look); });
    watch_for_failures(*writer(), *sampler);
}

void ProcessRecorder::start_recording(const Membership& membership) noexcept {
    rank_ = membership.rank;
    if (!configuration_.selector.selects_rank(membership.rank) && settings().payload == PayloadMode::full) {
        configuration_.settings.payload = PayloadMode::hash;
        every_call_is_unusual_ = false;
    }
    world_size_ = membership.world_size;
    if (membership.rank == 0) {
        for (const std::string& complaint : configuration_.complaints) warn(complaint);
    }
    safely([&] {
        try {
            if (!out_of_memory_) open_spool(membership);
        } catch (const Error& error) {
            if (spool::first_to_warn(trace_, membership.rank))
                warn(std::string{error.what()} + "; the job goes on unrecorded");
        }
    });
    if (writer() == nullptr) return;
    for (const Gap& early : early_gaps_) writer()->gap(early);
    safely([&] {
        // Its signals would stop a debugger.
        if (feed_ == nullptr) start_lookout();
        if (gettid() == getpid()) thread_log().time.arrive(*writer(), 0, writer()->ticks());
    });
    watch_for_ending();
}

void ProcessRecorder::warn_of_spool(std::string_view text) {
    spool_failed_ = true;
    // `lockstep run` sees for itself that the folder is gone.
    if (!settings().supervised || access(spool::folder_of(trace_).c_str(), F_OK) == 0) warn(text);
}

void ProcessRecorder::warn(std::string_view text) noexcept {
    const KeptErrno kept;
    try {
        const std::lock_guard lock{warning_mutex_};
        if (warned_.emplace(text).second && error_stream_.is_safe()) print_line(printable(text));
    } catch (const std::bad_alloc&) {
        run_out_of_memory();
    }
}

void ProcessRecorder::gap(const Gap& gap) noexcept {
    safely([&] {
        // `lockstep run` reports gaps itself, and otherwise one line per job is enough.
        const int32_t rank = rank_ != unknown_rank ? rank_.load() : launcher_rank().value_or(0);
        if (rank == 0 && (!settings().supervised || writer() == nullptr)) warn(gap.text);
        const std::lock_guard lock{mutex_};
        if (writer() != nullptr) return writer()->gap(gap);
        if (std::ranges::count(early_gaps_, gap) == 0) early_gaps_.push_back(gap);
    });
}

void ProcessRecorder::give_up(const std::exception& cause) noexcept {
    if (feed_ != nullptr) FeedClient::fail(cause.what());
    if (dynamic_cast<const std::bad_alloc*>(&cause) != nullptr) return run_out_of_memory();
    try {
        warn(std::string{"Recording stops here, and the job goes on: "} + cause.what());
        if (writer() == nullptr) return;
        writer()->gap({GapKind::cut_short, std::string{"The tracer stopped recording: "} + cause.what() + "."});
        writer()->close();
    } catch (const std::bad_alloc&) {
        run_out_of_memory();
    }
}

// Nothing here may need memory.
void ProcessRecorder::run_out_of_memory() noexcept {
    if (out_of_memory_.exchange(true)) return;
    if (writer() != nullptr) writer()->give_up(ENOMEM);
    if (error_stream_.is_safe()) print_line("Out of memory. The job goes on without being recorded.");
}

bool ProcessRecorder::absorb_fault(const void* address) noexcept {
    return writer() != nullptr && writer()->absorb_fault(address);
}

void ProcessRecorder::store_ending(Ending ending) noexcept {
    if (writer() != nullptr && !ended_.exchange(true)) writer()->end(ending);
}

void ProcessRecorder::note_ending(Ending ending) noexcept {
    // A library's own thread leaves when it has lost its launcher, which is none of the program's doing.
    const bool failed = ending.kind == EndKind::aborted || (ending.kind == EndKind::exited && ending.code != 0);
    if (failed && ending.kind == EndKind::exited && writer() != nullptr && is_unnumbered_thread())
        ending = {EndKind::killed, 0};
    store_ending(ending);
    keep_stacks_at_exit(failed || (ending.kind == EndKind::exited && !may_end_));
}

void ProcessRecorder::note_signal(Ending ending) noexcept {
    if (!ended_) ended_by_signal_ = true;
    store_ending(ending);
}

void ProcessRecorder::note_survival() noexcept {
    if (writer() == nullptr || !ended_by_signal_.exchange(false)) return;
    forget_doubtful_crash();
    writer()->retract_end();
    ended_ = false;
}

void ProcessRecorder::note_exit(int status) noexcept {
    if (writer() == nullptr) return;
    // An abort or a signal handler may leave from anywhere, where no lock can be taken.
    const bool orderly = !ended_;
    if (orderly) {
        leave_devices();
        collect_payloads();
        writer()->verify();
    }
    note_ending({EndKind::exited, status});
    // Before the last samples, this record would pass for progress and discard the earlier ones.
    if (orderly) save_time_spent();
    if (!orderly || !fold_at_exit_.exchange(false)) return;
    writer()->close();
    // What stopped the recording would stop the fold too, and the user has been told.
    if (rank_ != 0 || spool_failed_ || out_of_memory_) return;
    safely([&] {
        if (access((spool::folder_of(trace_) + "/" + spool::warned_file_name).c_str(), F_OK) == 0) return;
        if (access(spool::folder_of(trace_).c_str(), F_OK) != 0 && access(trace_.c_str(), F_OK) != 0) {
            return warn(spool::folder_of(trace_) +
                        " has been moved or deleted. If it was moved, lockstep check finishes the trace there");
        }
        run_lockstep({"fold", trace_, "--wait", "2"});
    });
}

void ProcessRecorder::report_guard_stop(std::string_view reason) noexcept {
    constexpr useconds_t time_for_other_ranks_us = 200'000;
    note_ending({EndKind::guard, 0});
    safely([&] {
        // One run may have several launches.
        const std::string name = launcher_run_id(world_size_) + std::string{spool::guard_stop_suffix};
        report_once(spool::folder_of(trace_) + "/" + name, [&] {
            print_line(printable(reason));
            usleep(time_for_other_ranks_us);
            if (!settings().supervised && writer() != nullptr) run_lockstep({"check", trace_});
        });
    });
}

void ProcessRecorder::run_lockstep(std::vector<std::string> arguments) {
    const std::string program = own_folder().substr(0, own_folder().rfind('/')) + "/bin/lockstep";
    arguments.insert(arguments.begin(), program);
    if (const int error = spool::run_unseen(std::move(arguments), error_stream_.is_safe()); error != 0) {
        warn("cannot start " + program + ": " + std::strerror(error) + ". Nothing is lost; run: lockstep check " +
             shell_quoted(trace_));
    }
}

Hook* ProcessRecorder::hook_named(std::string_view name) noexcept {
    const auto found = std::ranges::find_if(all_hooks(), [&](const Hook& hook) { return hook.name == name; });
    return found != all_hooks().end() ? &*found : nullptr;
}

void* ProcessRecorder::mpi_symbol(const char* name) noexcept { return find_mpi_symbol(name); }

std::string_view ProcessRecorder::mpi_name() noexcept { return loaded_mpi_name(); }

CommEndPtr ProcessRecorder::mpi_comm_end(uintptr_t comm) noexcept {
    return safely(
        [&] { return mpi_is_bound && back_end.comm_end_of != nullptr ? back_end.comm_end_of(comm) : nullptr; });
}

bool ProcessRecorder::cuda_loaded() noexcept { return cuda_driver_loaded(); }

Device ProcessRecorder::device_of(const void* address) noexcept { return query_device(address); }

void ProcessRecorder::start_helper_threads(const std::function<void()>& start) { start_unnumbered_threads(start); }

void ProcessRecorder::begin_library_start() noexcept { safely(begin_library_threads); }

void ProcessRecorder::end_library_start() noexcept { safely(end_library_threads); }

void ProcessRecorder::announce(Announcement calls) noexcept {
    safely([&] { add_announcement(std::move(calls)); });
}

const Announcement* ProcessRecorder::announcement_of(const Fingerprint& call, const void* return_address) noexcept {
    return safely([&] { return find_announcement(call, return_address); });
}

ProcessRecorder& recorder() noexcept {
    alignas(ProcessRecorder) static std::byte room[sizeof(ProcessRecorder)];
    static ProcessRecorder& only = *new (room) ProcessRecorder;
    return only;
}

}  // namespace lockstep::capture

lockstep::capture::Recorder* lockstep_recorder_v1() noexcept { return &lockstep::capture::recorder(); }
