#include "shared_window.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

#include "arguments.hpp"
#include "interface/rerun.hpp"

namespace lockstep::collectives {
namespace {

// What one rank offers in a step, to all others together: enough to make meeting cheap, and little enough to stay in
// the cache. On many ranks the shortest piece decides.
constexpr int64_t step_bytes = 256 << 10;
constexpr int64_t least_piece_bytes = 4 << 10;
// Making and freeing one takes about as long as MPI takes to reduce this much.
constexpr int64_t bytes_worth_a_window = 4 << 20;
// For this process's shares of all its groups' windows.
constexpr int64_t budget_bytes = 10 << 20;
std::atomic<int64_t> budget_used_bytes = 0;

// Two cache lines, since processors fetch them in pairs.
constexpr int64_t apart = 128;
constexpr int64_t header_bytes = 4 * apart;

// A rank that runs answers within a step. One that takes longer has lost its core, and may need this one.
constexpr std::chrono::microseconds longest_spin{100};
constexpr timespec longest_sleep{.tv_nsec = 1'000'000};

int64_t round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

// The kernel answers a file beyond this limit with SIGXFSZ.
bool may_have_a_file_of(int64_t bytes) {
    rlimit limit{};
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && static_cast<rlim_t>(bytes) <= limit.rlim_cur;
}

// A rank holds this for as long as it takes part. The kernel drops it when the process ends.
struct flock presence_of(int rank) {
    return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1};
}

void pause_briefly() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

}  // namespace

// A new file holds zeros, which is how these start.
struct SharedWindow::Header {
    struct alignas(apart) Count {
        std::atomic<int64_t> steps;
        std::atomic<int> cpu;        // on which the last step ran
        std::atomic<uint32_t> bell;  // a futex, which is 1 when somebody may be asleep on it
    };
    Count& operator[](Counter counter) { return counts[static_cast<int>(counter)]; }

    Count counts[2];
};

// Where the first rank holds the file open. The random name tells it from what has the same numbers in another
// container, or on another host of the same name.
struct SharedWindow::Address {
    int process = 0;
    int file = -1;
    char name[40] = {};
};

SharedWindow* SharedWindow::of(Transport& transport, int64_t bytes) {
    Transport::WindowState& state = transport.window_state;
    if (state.tried) return state.window.get();
    state.bytes_without += bytes;
    if (state.bytes_without < bytes_worth_a_window) return nullptr;

    state.tried = true;
    auto window = std::make_shared<SharedWindow>(transport);
    Address address = transport.rank() == 0 ? window->create() : Address{};
    transport.broadcast(&address, sizeof address, 0);
    int32_t all_joined = window->join(address) ? 1 : 0;
    transport.all_reduce(&all_joined, {1, Dtype::int32, ReduceOp::min});
    if (all_joined != 0) state.window = std::move(window);
    return state.window.get();
}

SharedWindow::SharedWindow(Transport& transport)
    : transport_{transport},
      piece_bytes_{round_up(std::max(step_bytes / (transport.size() - 1), least_piece_bytes), apart)},
      share_bytes_{round_up(header_bytes + depth * (transport.size() - 1) * (piece_bytes_ + apart), getpagesize())},
      within_budget_{(budget_used_bytes += share_bytes_) <= budget_bytes} {
    static_assert(sizeof(Header) <= header_bytes && std::atomic<int64_t>::is_always_lock_free);
}

SharedWindow::~SharedWindow() {
    abandon();
    if (memory_) munmap(memory_, total_bytes());
    budget_used_bytes -= share_bytes_;
}

SharedWindow::Address SharedWindow::create() {
    // What passes through a window is in no trace.
    if (serves_a_rerun()) return {};
    Address address{.process = getpid()};
    uint64_t random = 0;
    if (getentropy(&random, sizeof random) != 0 || !may_have_a_file_of(total_bytes())) return address;
    std::snprintf(address.name, sizeof address.name, "lockstep-window-%016" PRIx64, random);
    file_ = memfd_create(address.name, MFD_CLOEXEC);
    if (file_ >= 0 && ftruncate(file_, total_bytes()) == 0) address.file = file_;
    return address;
}

bool SharedWindow::join(const Address& address) {
    if (address.file < 0 || !within_budget_ || !may_have_a_file_of(total_bytes())) return false;
    if (file_ < 0) {
        char path[64];
        std::snprintf(path, sizeof path, "/proc/%d/fd/%d", address.process, address.file);
        char target[128] = {};
        if (readlink(path, target, sizeof target - 1) < 0) return false;
        if (std::string_view{target}.find(address.name) == std::string_view::npos) return false;
        file_ = open(path, O_RDWR | O_CLOEXEC);
    }
    struct flock presence = presence_of(transport_.rank());
    if (file_ < 0 || fcntl(file_, F_SETLK, &presence) != 0) return false;
    // Now, so that no later access can fail; and by each rank for itself, so that its pages are near its core.
    int failure = EINTR;
    while (failure == EINTR) failure = posix_fallocate(file_, transport_.rank() * share_bytes_, share_bytes_);
    if (failure != 0) return false;
    void* const memory = mmap(nullptr, total_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
    if (memory != MAP_FAILED) memory_ = static_cast<char*>(memory);
    return memory_ != nullptr;
}

SharedWindow::Header& SharedWindow::header(int rank) const {
    return *reinterpret_cast<Header*>(memory_ + rank * share_bytes_);
}

char* SharedWindow::piece(int giver, int owner, int64_t step) const {
    // The pieces that an owner reads together lie at different offsets in their pages, and so in different cache sets.
    const int64_t ring = (owner - giver - 1 + transport_.size()) % transport_.size();
    const int64_t index = step % depth * (transport_.size() - 1) + ring;
    return memory_ + giver * share_bytes_ + header_bytes + index * (piece_bytes_ + apart);
}

int64_t SharedWindow::steps_done() const {
    if (file_ < 0) reject("an earlier call on this group failed halfway", ErrorKind::transport);
    return header(transport_.rank())[Counter::combined].steps;
}

void SharedWindow::advance(Counter counter) {
    Header::Count& count = header(transport_.rank())[counter];
    count.cpu.store(sched_getcpu(), std::memory_order_relaxed);
    ++count.steps;
    if (count.bell.exchange(0) != 0) syscall(SYS_futex, &count.bell, FUTEX_WAKE, INT_MAX);
}

void SharedWindow::wait_for(int rank, Counter counter, int64_t steps) const {
    Header::Count& count = header(rank)[counter];
    const auto reached = [&] { return count.steps >= steps; };
    if (reached()) return;
    if (count.cpu.load(std::memory_order_relaxed) != sched_getcpu()) {
        const auto end = std::chrono::steady_clock::now() + longest_spin;
        while (!reached() && std::chrono::steady_clock::now() < end) pause_briefly();
    }
    while (!reached()) {
        count.bell = 1;
        if (reached()) return;
        syscall(SYS_futex, &count.bell, FUTEX_WAIT, 1, &longest_sleep);
        if (reached()) return;
        // A rank may leave once it has done its part, so the count is read last.
        if (!is_present(rank) && !reached()) {
            reject("world rank " + std::to_string(transport_.world_ranks()[rank]) + " ended or failed during the call",
                   ErrorKind::transport);
        }
        transport_.make_progress();
    }
}

bool SharedWindow::is_present(int rank) const {
    struct flock presence = presence_of(rank);
    return fcntl(file_, F_GETLK, &presence) != 0 || presence.l_type != F_UNLCK;
}

void SharedWindow::abandon() {
    if (file_ >= 0) close(std::exchange(file_, -1));
}

}  // namespace lockstep::collectives
