#include "capture/stacks/thread_state.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <span>
#include <vector>

#include "spool/file.hpp"

namespace lockstep::capture {
namespace {

constexpr size_t most_descriptors = 64;

// Newer processors have only the first of each kind of call.
#ifdef SYS_poll
#define LOCKSTEP_ALSO(...) , __VA_ARGS__
#else
#define LOCKSTEP_ALSO(...)
#endif
constexpr long polls[] = {SYS_ppoll LOCKSTEP_ALSO(SYS_poll)};
constexpr long selects[] = {SYS_pselect6 LOCKSTEP_ALSO(SYS_select)};
constexpr long event_waits[] = {SYS_epoll_pwait LOCKSTEP_ALSO(SYS_epoll_wait)};
#undef LOCKSTEP_ALSO
constexpr long locks[] = {SYS_futex, SYS_flock, SYS_fcntl, SYS_semop, SYS_semtimedop};
constexpr long on_a_descriptor[] = {
    SYS_read,     SYS_readv,  SYS_pread64,   SYS_preadv,   SYS_write,      SYS_writev,   SYS_pwrite64,
    SYS_pwritev,  SYS_fsync,  SYS_fdatasync, SYS_sendfile, SYS_getdents64, SYS_recvfrom, SYS_recvmsg,
    SYS_recvmmsg, SYS_sendto, SYS_sendmsg,   SYS_sendmmsg, SYS_accept,     SYS_accept4,  SYS_connect};

std::string file_of(long thread_id, const std::string& name) {
    return "/proc/self/task/" + std::to_string(thread_id) + "/" + name;
}

// As the kernel numbers the clocks of threads.
int clock_of(long thread_id, unsigned kind) {
    constexpr unsigned of_a_thread = 4;
    return static_cast<int>(~static_cast<unsigned>(thread_id) << 3 | of_a_thread | kind);
}

Activity waiting_on(long thread_id, int descriptor) {
    struct statx file {};
    // The file's server may be what hangs, so it is not asked.
    statx(AT_FDCWD, file_of(thread_id, "fd/" + std::to_string(descriptor)).c_str(), AT_STATX_DONT_SYNC, STATX_TYPE,
          &file);
    if (S_ISSOCK(file.stx_mode)) return Activity::socket;
    return S_ISREG(file.stx_mode) || S_ISDIR(file.stx_mode) || S_ISBLK(file.stx_mode) ? Activity::disk
                                                                                      : Activity::other_wait;
}

std::vector<int> polled(const Block& block, CheckedMemory& memory) {
    std::vector<int> descriptors;
    Cursor list{&memory, block.arguments[0]};
    while (descriptors.size() < std::min(block.arguments[1], most_descriptors))
        descriptors.push_back(list.get<pollfd>().fd);
    return descriptors;
}

std::vector<int> selected(const Block& block, CheckedMemory& memory) {
    std::vector<int> descriptors;
    const int end = std::min(static_cast<int>(block.arguments[0]), FD_SETSIZE);
    for (const uintptr_t set : {block.arguments[1], block.arguments[2]}) {
        for (int number = 0; set != 0 && number < end && descriptors.size() < most_descriptors; ++number) {
            if ((memory.get<uint8_t>(set + number / 8).value_or(0) >> number % 8 & 1) != 0)
                descriptors.push_back(number);
        }
    }
    return descriptors;
}

std::vector<int> watched_for_events(long thread_id, const Block& block) {
    constexpr std::string_view label = "tfd:";
    const std::string list =
        spool::read_start(file_of(thread_id, "fdinfo/" + std::to_string(static_cast<int>(block.arguments[0]))), 4096);
    std::vector<int> descriptors;
    for (size_t at = list.find(label); at != list.npos; at = list.find(label, at + 1))
        descriptors.push_back(std::atoi(list.c_str() + at + label.size()));
    return descriptors;
}

Activity waiting_on_any(long thread_id, const std::vector<int>& descriptors) {
    if (descriptors.empty()) return Activity::sleeping;
    const auto is_socket = [&](int descriptor) { return waiting_on(thread_id, descriptor) == Activity::socket; };
    return std::ranges::any_of(descriptors, is_socket) ? Activity::socket : Activity::other_wait;
}

}  // namespace

ThreadStatus status_of(long thread_id) {
    const std::string line = spool::read_start(file_of(thread_id, "stat"), 128);
    const size_t name_start = line.find('(') + 1;
    const size_t name_end = line.rfind(") ");
    if (name_end == line.npos) return {};
    return {line.substr(name_start, name_end - name_start), line[name_end + 2]};
}

bool Block::is_timed_sleep() const { return call == SYS_nanosleep || call == SYS_clock_nanosleep; }

Registers Block::registers() const {
    Registers registers;
    registers.values[Registers::stack_pointer] = stack_pointer;
    registers.values[Registers::instruction] = instruction;
    return registers;
}

std::optional<Block> block_of(long thread_id) {
    const std::string line = spool::read_start(file_of(thread_id, "syscall"), 256);
    char* next = nullptr;
    Block block{.call = std::strtol(line.c_str(), &next, 10)};
    if (next == line.c_str()) return std::nullopt;
    const auto word = [&] { return std::strtoul(next, &next, 16); };
    if (block.call >= 0) std::ranges::generate(block.arguments, word);
    block.stack_pointer = word();
    block.instruction = word();
    return block;
}

Activity activity_of(long thread_id, const Block& block, CheckedMemory& memory) {
    const auto is = [&](std::span<const long> calls) { return std::ranges::count(calls, block.call) > 0; };
    if (block.is_timed_sleep()) return Activity::sleeping;
    if (is(locks)) return Activity::lock;
    if (is(on_a_descriptor)) return waiting_on(thread_id, static_cast<int>(block.arguments[0]));
    if (is(polls)) return waiting_on_any(thread_id, polled(block, memory));
    if (is(selects)) return waiting_on_any(thread_id, selected(block, memory));
    if (is(event_waits)) return waiting_on_any(thread_id, watched_for_events(thread_id, block));
    return status_of(thread_id).state == 'D' ? Activity::disk : Activity::other_wait;
}

int64_t processor_time_ns(long thread_id) {
    constexpr unsigned exact_time = 2;
    timespec time{};
    clock_gettime(clock_of(thread_id, exact_time), &time);
    return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

int user_time_clock(long thread_id) {
    constexpr unsigned user_time = 1;
    return clock_of(thread_id, user_time);
}

}  // namespace lockstep::capture
