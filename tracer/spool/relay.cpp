#include "spool/relay.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "spool/fenced_memory.hpp"
#include "spool/log.hpp"
#include "spool/unseen_child.hpp"

namespace lockstep::spool {
namespace {

// Little enough to stay in the cache until the calls come.
constexpr uint64_t slots_cleared_at_once = (uint64_t{64} << 10) / sizeof(Slot);
static_assert(RelayMemory::ring_slots % slots_cleared_at_once == 0 && slots_cleared_at_once <= largest_window_slots);

// The mapping keeps a lock on the memory, by which the copier knows that the rank lives. So the copier gets the memory
// opened a second time. False, with errno set, on failure.
bool share(void* address, File& for_copier) {
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    errno = EFBIG;
    if (limit.rlim_cur < sizeof(RelayMemory)) return false;
    const int made = memfd_create("lockstep-spool", MFD_CLOEXEC);
    if (made < 0) return false;
    const File memory{made};
    for_copier = File{"/proc/self/fd/" + std::to_string(memory.descriptor()), O_RDWR};
    // A store to a page that cannot be had would raise SIGBUS.
    if (!for_copier || !memory.hold() ||
        TEMP_FAILURE_RETRY(fallocate(memory.descriptor(), 0, 0, sizeof(RelayMemory))) != 0) {
        return false;
    }
    return mmap(address, sizeof(RelayMemory), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory.descriptor(), 0) !=
           MAP_FAILED;
}

}  // namespace

RelayMemory& Relay::map_memory() {
    void* const mapping = map_fenced(sizeof(RelayMemory));
    if (!share(mapping, for_copier_)) sharing_error_ = errno;
    return *static_cast<RelayMemory*>(mapping);
}

Relay::Relay(const Identity& identity, KeptFile& file) : file_{file}, memory_{map_memory()} {
    memory_.file_ring = identity.ring;
    memory_.message_area = identity.messages;
    memory_.file_bytes = sizeof(Header);
    // The file counts as level only after a quiet second, also before the first call.
    memory_.moved_ns = monotonic_ns();
    memory_.header.word(Live::copy) = static_cast<uint64_t>(CopyState::lagging);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    // A signal handler must not wait for its own thread.
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&memory_.turn, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

Relay::~Relay() { unmap_fenced(&memory_, sizeof memory_); }

int Relay::start_copier(const std::string& program, const std::string& path) {
    const File memory = std::move(for_copier_);
    if (program.empty()) return 0;
    if (sharing_error_ != 0) return sharing_error_;
    const File file{path, O_RDWR};
    if (!file) return errno;
    // Taken here, so that the file is not without a lock for a moment even if the rank is killed at once.
    static_cast<void>(file.hold(Holder::copier));
    return start_unseen(program, memory, file);
}

void Relay::check() const {
    if (const int failure = memory_.failure; failure != 0) throw Failure{failure};
}

void Relay::clear_more() {
    check();
    const Position start = memory_.cleared;
    const Position end = start + slots_cleared_at_once;
    // Counted in tries, since a job may be suspended for any length of time.
    constexpr int most_tries = 30;
    for (int tries = 0; end - memory_.copied > RelayMemory::ring_slots; ++tries) {
        if (tries == most_tries) throw Failure{ETIMEDOUT};
        const int descriptor = file_.restore();
        if (descriptor < 0) throw Failure{errno};
        copier_.copy(descriptor);
        check();
    }
    constexpr uint64_t quarter = RelayMemory::ring_slots / 4;
    if (start % quarter == 0 && start - memory_.copied >= quarter) memory_.bell.ring();
    std::fill_n(&memory_.slots[start % RelayMemory::ring_slots], slots_cleared_at_once, Slot{});
    memory_.cleared = end;
}

Position Relay::make_room(Position next) {
    if (next == memory_.cleared) clear_more();
    return memory_.cleared;
}

// A record may be larger than the ring.
void Relay::append(Position next, std::span<const Slot> slots) {
    for (size_t done = 0; done < slots.size();) {
        const Position position = next + done;
        if (done > 0) memory_.appended = position | RelayMemory::within_record;
        const auto piece = slots.subspan(done, std::min<uint64_t>(slots.size() - done, make_room(position) - position));
        Slot* const target = &memory_.slots[position % RelayMemory::ring_slots];
        // Several slots begin with a record. Its head comes first, and stops whoever looks for single slots.
        target->tail = piece.front().tail;
        __atomic_store_n(&target->head, piece.front().head, __ATOMIC_RELEASE);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        std::ranges::copy(piece.subspan(1), target + 1);
        done += piece.size();
    }
    memory_.appended.store(next + slots.size(), std::memory_order_release);
}

void Relay::leave_blank(Position until) {
    while (memory_.cleared < until) {
        memory_.appended = memory_.cleared.load();
        clear_more();
    }
    memory_.appended = until;
}

void Relay::beat() {
    constexpr int64_t copier_is_late_ns = 200'000'000;
    if (monotonic_ns() - memory_.copier_seen_ns > copier_is_late_ns) copier_.keep_up(file_.descriptor());
    check();
}

}  // namespace lockstep::spool
