#include "capture/front/busy_threads.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "capture/front/thread_numbers.hpp"
#include "model/process.hpp"
#include "spool/file.hpp"

namespace lockstep::capture {
namespace {

// It computes, reads a disk or sleeps for a set time. Idle pools and event loops wait on locks and descriptors instead.
bool is_busy(long id) {
    const std::string folder = "/proc/self/task/" + std::to_string(id);
    const std::string status = spool::read_start(folder + "/stat", 128);
    const size_t name_end = status.rfind(") ");
    const char state = name_end != status.npos ? status[name_end + 2] : '?';
    if (state != 'S') return state == 'R' || state == 'D';
    const long call = std::atol(spool::read_start(folder + "/syscall", 16).c_str());
    return call == SYS_nanosleep || call == SYS_clock_nanosleep;
}

}  // namespace

uint64_t BusyThreads::look() {
    uint64_t bits = 0;
    std::vector<long> busy;
    for (const auto& [id, number] : program_threads()) {
        if (id == syscall(SYS_gettid) || !is_busy(id)) continue;
        busy.push_back(id);
        if (std::ranges::count(busy_before_, id) > 0) bits |= thread_bit(number);
    }
    busy_before_ = std::move(busy);
    return bits;
}

}  // namespace lockstep::capture
