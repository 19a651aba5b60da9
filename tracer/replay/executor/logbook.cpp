#include "replay/executor/logbook.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "model/error.hpp"

namespace lockstep::replay {
namespace {

using namespace std::chrono_literals;

constexpr auto tick = 20ms;
constexpr int ticks_per_flush = 25;
constexpr int flushes_until_abandoned = 60;

// For the handlers of signals and of exit.
int open_logbook = -1;
std::atomic<int32_t> crash_signal{0};

template <typename Field>
void write_field(size_t offset, Field value) {
    [[maybe_unused]] const ssize_t written = pwrite(open_logbook, &value, sizeof value, static_cast<off_t>(offset));
}

// The launcher ends all ranks once one is gone, so this one lets the others finish what they can first.
void linger() {
    fdatasync(open_logbook);
    sleep(1);
}

void note_crash(int signal) {
    crash_signal = signal;
    write_field(offsetof(Status, signal), int32_t{signal});
    linger();
    raise(signal);
}

void note_exit() {
    if (open_logbook < 0) return;
    write_field(offsetof(Status, exited), true);
    linger();
}

// Opening the file anew makes a network file system look again.
uint64_t read_pulse(const std::string& path) {
    uint64_t pulse = 0;
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    if (read(file, &pulse, sizeof pulse) != sizeof pulse) pulse = 0;
    close(file);
    return pulse;
}

}  // namespace

void note_signal(const std::string& folder, int32_t rank, int32_t signal) {
    open_logbook = open(logbook_path(folder, rank).c_str(), O_WRONLY | O_CLOEXEC);
    write_field(offsetof(Status, signal), signal);
    close(std::exchange(open_logbook, -1));
}

LogbookWriter::LogbookWriter(const std::string& folder, int32_t rank)
    : file_{open(logbook_path(folder, rank).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)} {
    if (file_ < 0) {
        throw Error{"cannot write to " + folder + ": " + std::strerror(errno) +
                    "; every host must be able to reach that folder"};
    }
    open_logbook = file_;
    struct sigaction action {};
    action.sa_handler = note_crash;
    action.sa_flags = SA_RESETHAND | SA_NODEFER;
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigaction(signal, &action, nullptr);
    std::atexit(note_exit);
    watcher_ = std::thread{&LogbookWriter::keep_watch, this, pulse_path(folder)};
}

LogbookWriter::~LogbookWriter() {
    closing_ = true;
    watcher_.join();
    open_logbook = -1;
    close(file_);
}

void LogbookWriter::enter(Phase phase) {
    working_ = phase == Phase::working;
    status.phase = phase;
    status.progress = ++progress_;
    write_field(0, status);
    if (crash_signal == 0) return;
    // One of the library's threads has crashed and lingers. This one must neither erase that, nor go on.
    write_field(offsetof(Status, signal), crash_signal.load());
    for (;;) pause();
}

void LogbookWriter::set_message(std::string_view text) {
    status.message = {};
    text.copy(status.message.data(), status.message.size() - 1);
}

void LogbookWriter::give_up(std::string_view reason) {
    set_message(reason);
    enter(Phase::gave_up);
}

void LogbookWriter::add(const Report& report) {
    const std::string bytes = logbook_entry(report);
    if (pwrite(file_, bytes.data(), bytes.size(), end_) != std::ssize(bytes)) {
        throw Error{std::string{"cannot write a result: "} + std::strerror(errno)};
    }
    end_ += std::ssize(bytes);
}

// Reports progress while the rank works on its own data, so that this is not taken for a hang. Also ends the rank when
// the pulse stops, since a killed `lockstep replay` cannot.
void LogbookWriter::keep_watch(const std::string& pulse) {
    uint64_t last_pulse = 0;
    for (int ticks = 1, silent = 0; !closing_; ++ticks) {
        std::this_thread::sleep_for(tick);
        if (working_) write_field(offsetof(Status, progress), ++progress_);
        if (ticks % ticks_per_flush != 0) continue;
        // Other hosts see a file's changes once it has been closed.
        close(dup(file_));
        const uint64_t now = read_pulse(pulse);
        silent = now == last_pulse ? silent + 1 : 0;
        last_pulse = now;
        if (silent == flushes_until_abandoned) _exit(EXIT_FAILURE);
    }
}

}  // namespace lockstep::replay
