#include "spool/copier.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <limits>

#include "spool/file.hpp"

namespace lockstep::spool {
namespace {

constexpr int64_t second_ns = 1'000'000'000;
// It leaves the file server over half of the second within which other hosts are to see a call.
constexpr int64_t between_syncs_ns = 400'000'000;
constexpr uint64_t largest_write_slots = (uint64_t{256} << 10) / sizeof(Slot);
constexpr uint64_t smallest_write_slots = 4096 / sizeof(Slot);

class Turn {
public:
    explicit Turn(pthread_mutex_t& mutex) noexcept : mutex_{mutex} {
        timespec deadline{};
        clock_gettime(CLOCK_REALTIME, &deadline);
        ++deadline.tv_sec;
        const int result = pthread_mutex_timedlock(&mutex_, &deadline);
        was_abandoned_ = result == EOWNERDEAD;
        if (was_abandoned_) pthread_mutex_consistent(&mutex_);
        mine_ = result == 0 || was_abandoned_;
    }
    ~Turn() {
        if (mine_) pthread_mutex_unlock(&mutex_);
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    explicit operator bool() const { return mine_; }
    [[nodiscard]] bool was_abandoned() const { return was_abandoned_; }

private:
    pthread_mutex_t& mutex_;
    bool mine_ = false;
    bool was_abandoned_ = false;
};

// Some file systems have nothing to sync.
bool send_to_server(int descriptor) { return fdatasync(descriptor) == 0 || errno == EINVAL; }

}  // namespace

void Copier::fail(int error_number) noexcept {
    // The job has closed its descriptor just now.
    if (error_number == EBADF) return;
    int none = 0;
    memory_.failure.compare_exchange_strong(none, error_number == ESTALE ? ENOENT : error_number);
}

// It reads, since asking for the size makes an NFS client send all that it has cached. A write may have brought a
// truncated file back to its length, but then the header or the log starts with a hole.
void Copier::look_for_truncation(int descriptor) noexcept {
    const auto lacks = [&](uint64_t offset, size_t count, bool may_be_zero) {
        uint64_t word = 0;
        const ssize_t got = pread(descriptor, &word, count, static_cast<off_t>(offset));
        if (got < 0) fail(errno);
        return got == 0 || (got > 0 && word == 0 && !may_be_zero);
    };
    const uint64_t log_start = memory_.file_ring.start_byte;
    const bool is_short = lacks(memory_.file_bytes - 1, 1, true);
    if (lacks(0, 1, false) || (is_short && lacks(sizeof(Header) - 1, 1, true))) memory_.header_lost = true;
    const bool log_lost = memory_.file_bytes > log_start && lacks(log_start, sizeof(Slot::head), false);
    if (is_short || memory_.header_lost || log_lost) fail(ENODATA);
}

Position Copier::find_end(Writers writers, bool& between_records) const noexcept {
    const Position appended = memory_.appended;
    between_records = (appended & RelayMemory::within_record) == 0;
    Position end = std::max(memory_.copied.load(), appended & ~RelayMemory::within_record);
    if (!between_records) return end;
    const Position cleared = memory_.cleared;
    for (Position position = end; position < cleared; ++position) {
        const Slot slot{__atomic_load_n(&memory_.slots[position % RelayMemory::ring_slots].head, __ATOMIC_ACQUIRE)};
        // A thread may have been killed between taking a slot and filling it, while others went on.
        if (slot.head == 0 && writers == Writers::gone) continue;
        if (slot.head == 0 || slot.tag() == Tag::record) break;
        end = position + 1;
    }
    return end;
}

// Readers must know that a segment is given up before any page of it changes.
bool Copier::claim(int descriptor, Position claimed) noexcept {
    const Ring& ring = memory_.file_ring;
    if (ring.oldest(claimed) > ring.oldest(memory_.file_claimed) &&
        !(overwrite_at(descriptor, byte_of(Live::claimed), &claimed, sizeof claimed) && send_to_server(descriptor))) {
        return false;
    }
    memory_.file_claimed = std::max(memory_.file_claimed, claimed);
    return true;
}

void Copier::copy_log(int descriptor, Position end) noexcept {
    const Ring& ring = memory_.file_ring;
    if (!claim(descriptor, ring.segment_end(end - 1))) return fail(errno);
    // Under a small cap, the rest would be overwritten at once.
    Position position = std::max(memory_.copied.load(), ring.oldest(memory_.file_claimed));
    for (uint64_t most = largest_write_slots; position < end;) {
        const uint64_t index = position % RelayMemory::ring_slots;
        const uint64_t count =
            std::min({most, end - position, RelayMemory::ring_slots - index, ring.slots() - position % ring.slots()});
        if (write_at(descriptor, ring.byte_of(position), &memory_.slots[index], count * sizeof(Slot))) {
            memory_.file_bytes = std::max(memory_.file_bytes, ring.byte_of(position) + count * sizeof(Slot));
            memory_.copied = position += count;
        } else if (count > smallest_write_slots) {
            // Some of it may still fit.
            most = count / 2;
        } else {
            return fail(errno);
        }
    }
}

// A wait is shown only if it lasted while the log and the messages were copied, since only then does it fit them.
bool Copier::copy_wait(int descriptor, size_t index, uint64_t since_before) noexcept {
    const WaitSlot& slot = memory_.header.waits[index];
    if (slot.get(WaitSlot::last_ticks) == 0) return false;
    WaitWords words;
    for (size_t word = 0; word < WaitSlot::word_count; ++word) words[word] = slot.get(word);
    std::atomic_thread_fence(std::memory_order_acquire);
    words[WaitSlot::since_ticks] = slot.since() == since_before ? since_before : 0;
    if (std::ranges::equal(words, memory_.file_waits[index]) ||
        !overwrite_at(descriptor, offsetof(Header, waits) + index * sizeof slot, words, sizeof words)) {
        return false;
    }
    std::ranges::copy(words, memory_.file_waits[index]);
    return true;
}

bool Copier::is_lagging() const noexcept { return monotonic_ns() - memory_.moved_ns < second_ns; }

// Returns whether there was more than a heartbeat.
bool Copier::copy_live_words(int descriptor, uint64_t ending) noexcept {
    decltype(memory_.file_live) words;
    std::ranges::copy(memory_.header.live, words);
    const auto word = [&](Live which) -> uint64_t& { return words[static_cast<size_t>(which)]; };
    const auto changes = [&](Live which) { return word(which) != memory_.file_live[static_cast<size_t>(which)]; };
    word(Live::claimed) = memory_.file_claimed;
    word(Live::prepared) = memory_.copied;
    word(Live::taken) = memory_.synced;
    word(Live::ending) = ending;
    word(Live::message_changes) = memory_.file_messages.head.changes;
    word(Live::copy) = static_cast<uint64_t>(memory_.finished ? CopyState::final
                                             : is_lagging()   ? CopyState::lagging
                                                              : CopyState::level);
    if (word(Live::failure) == 0) word(Live::failure) = memory_.failure;
    if (!memory_.finished) word(Live::closed) = 0;
    if (std::ranges::equal(words, memory_.file_live)) return false;
    const bool has_news = changes(Live::ending) || changes(Live::failure);
    if (!overwrite_at(descriptor, offsetof(Header, live), words, sizeof words)) return false;
    std::ranges::copy(words, memory_.file_live);
    return has_news;
}

// Each part is read before those that must not be older than it, and written after them.
bool Copier::copy(int descriptor, Writers writers) noexcept {
    if (descriptor < 0 || memory_.header_lost) return true;
    const Turn turn{memory_.turn};
    if (!turn) return false;
    // All else is noted as written only once it is.
    if (turn.was_abandoned()) memory_.file_messages.head.changes = 0;
    const uint64_t ending = memory_.header.get(Live::ending);
    uint64_t since_before[Header::wait_slot_count];
    std::ranges::transform(memory_.header.waits, since_before, &WaitSlot::since);
    std::atomic_thread_fence(std::memory_order_acquire);

    bool between_records = false;
    const Position end = find_end(writers, between_records);
    const bool has_calls = end > memory_.copied;
    const bool has_messages =
        memory_.has_messages &&
        (writers == Writers::gone ||
         __atomic_load_n(&memory_.messages.head.changes, __ATOMIC_ACQUIRE) != memory_.file_messages.head.changes);
    const bool has_beat =
        memory_.header.get(Live::heartbeat_ns) != memory_.file_live[static_cast<size_t>(Live::heartbeat_ns)];
    if (has_calls || has_messages || has_beat) look_for_truncation(descriptor);
    if (memory_.header_lost) return true;

    const bool moves = (has_calls || has_messages) && memory_.failure == 0;
    if (moves && has_calls) copy_log(descriptor, end);
    if (between_records && memory_.copied == end) memory_.copied_whole = end;
    // They are never behind the log, so no count of calls makes them old.
    constexpr uint64_t any_calls = std::numeric_limits<int64_t>::max();
    if (moves && has_messages)
        memory_.message_area.save(memory_.messages, memory_.file_messages, any_calls, descriptor);
    if (moves) memory_.moved_ns = monotonic_ns();

    bool has_news = copy_live_words(descriptor, ending) || moves;
    for (size_t index = 0; index < Header::wait_slot_count; ++index)
        has_news |= copy_wait(descriptor, index, since_before[index]);
    if (has_news) ++memory_.revision;
    return true;
}

// Outside the turn, so that the rank need not wait for the file server.
void Copier::sync(int descriptor) noexcept {
    const Position whole = memory_.copied_whole;
    struct stat status {};
    if (!send_to_server(descriptor) || fstat(descriptor, &status) != 0) return fail(errno);
    if (status.st_nlink == 0) return fail(ENOENT);
    // After an error, the pages that it was about may be lost for good.
    if (memory_.failure != 0) return;
    for (Position known = memory_.synced; known < whole && !memory_.synced.compare_exchange_weak(known, whole);) {
    }
}

void Copier::keep_up(int descriptor) noexcept {
    copy(descriptor);
    const uint64_t revision = memory_.revision;
    const int64_t now_ns = monotonic_ns();
    const bool is_urgent = revision != synced_revision_ || is_lagging();
    if (now_ns - synced_ns_ < (is_urgent ? between_syncs_ns : second_ns)) return;
    synced_ns_ = now_ns;
    synced_revision_ = revision;
    sync(descriptor);
}

void Copier::finish(int descriptor) noexcept {
    if (!memory_.finished) {
        if (descriptor < 0 || !copy(descriptor, Writers::gone)) return;
        sync(descriptor);
        memory_.finished = true;
    }
    copy(descriptor);
    send_to_server(descriptor);
    memory_.bell.ring();
}

}  // namespace lockstep::spool
