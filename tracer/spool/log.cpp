#include "spool/log.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "spool/fenced_memory.hpp"
#include "spool/file.hpp"
#include "spool/location.hpp"
#include "spool/relay.hpp"

namespace lockstep::spool {
namespace {

constexpr Position frozen = Position{1} << 63;
constexpr int64_t second_ns = 1'000'000'000;

// A store to a mapping raises SIGBUS if it finds no space. Only file systems that write in place rule that out, and
// only local ones show such stores to every reader.
bool mapping_is_safe(const std::string& folder) {
    constexpr uint32_t ext4 = 0xef53, xfs = 0x58465342, tmpfs = 0x01021994, ramfs = 0x858458f6, overlay = 0x794c7630;
    struct statfs system {};
    if (statfs(folder.c_str(), &system) != 0) return false;
    const auto type = static_cast<uint32_t>(system.f_type);
    return type == ext4 || type == xfs || type == tmpfs || type == ramfs || type == overlay;
}

// A thread that blocks or ignores SIGBUS dies of it. Threads inherit the mask of the one that starts them.
bool bus_errors_can_be_caught() {
    sigset_t blocked;
    struct sigaction action {};
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    sigaction(SIGBUS, nullptr, &action);
    return sigismember(&blocked, SIGBUS) == 0 && action.sa_handler != SIG_IGN;
}

void require(bool succeeded) {
    if (!succeeded) throw Failure{errno};
}

void map_file(void* address, size_t bytes, int descriptor, uint64_t offset) {
    require(mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor,
                 static_cast<off_t>(offset)) != MAP_FAILED);
}

// The addresses stay valid for the threads that still use them.
bool replace_with_plain_memory(void* address, size_t bytes) {
    return mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

bool lies_in(const void* address, const void* start, size_t bytes) {
    return start != nullptr && reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start) < bytes;
}

}  // namespace

std::string failure_text(int error_number) {
    if (error_number == ENOENT) return "it has been deleted";
    if (error_number == ENODATA) return "it has been truncated";
    if (error_number == EFBIG) return "the file size limit (ulimit -f) is reached";
    if (error_number == EMSGSIZE) return "one call's description is too large for the size cap (--max-size)";
    return error_text(error_number);
}

Log::Log(const std::string& folder, Identity identity, bool use_counter, bool avoid_mapping, Window& window,
         const std::string& copier)
    : identity_{std::move(identity)},
      use_counter_{use_counter},
      window_{window},
      window_slots_{std::min(identity_.ring.segment_slots, largest_window_slots)} {
    char name[48];
    std::snprintf(name, sizeof name, "/%d-%016lx", identity_.rank, static_cast<unsigned long>(identity_.file.value));
    path_ = folder + name + std::string{file_suffix};
    const std::string temporary_path = folder + name + ".new";
    if (avoid_mapping || !mapping_is_safe(folder) || !bus_errors_can_be_caught()) {
        relay_ = std::make_unique<Relay>(identity_, file_);
        header_ = &relay_->memory().header;
        window_.slots_ = relay_->memory().slots;
        window_slots_ = RelayMemory::ring_slots;
    }
    window_.mask_ = window_slots_ - 1;
    try {
        create(temporary_path);
        if (relay_) copier_error_ = relay_->start_copier(copier, path_);
    } catch (...) {
        unmap();
        unlink(temporary_path.c_str());
        throw;
    }
}

Log::~Log() { unmap(); }

void Log::create(const std::string& temporary_path) {
    identity_.start = read_clock_pair(use_counter_);
    identity_.start_unix_ns = unix_ns();
    require(file_.create(temporary_path, path_));
    identity_.holds_lock = file_.holds_lock();

    if (!relay_) header_ = static_cast<Header*>(map_fenced(sizeof(Header)));
    const std::string encoded = encode(identity_);
    if (encoded.size() > sizeof header_->identity) throw Failure{ENAMETOOLONG};
    std::memcpy(header_->magic, spool_magic, sizeof spool_magic);
    header_->version = spool_version;
    header_->identity_bytes = encoded.size();
    header_->identity_checksum = checksum(encoded);
    encoded.copy(header_->identity, encoded.size());
    note_signs_of_life();
    write(0, header_, sizeof(Header));
    if (relay_) {
        // Other hosts would see the name before the header.
        require(fdatasync(descriptor()) == 0 || errno == EINVAL);
    } else {
        map_file(header_, sizeof(Header), descriptor(), 0);
    }
    require(rename(temporary_path.c_str(), path_.c_str()) == 0);
}

void Log::unmap() noexcept {
    if (relay_) return;
    unmap_fenced(header_, sizeof(Header));
    unmap_fenced(messages_, sizeof(MessageRing));
    unmap_fenced(window_.slots_, window_slots_ * sizeof(Slot));
}

int Log::descriptor() {
    const int restored = file_.restore();
    require(restored >= 0);
    return restored;
}

void Log::write(uint64_t offset, const void* bytes, size_t count) {
    require(write_at(descriptor(), offset, bytes, count));
    if (offset + count > file_bytes_) file_bytes_ = offset + count;
}

void Log::check_file(int descriptor) {
    if (relay_) return relay_->check();
    const uint64_t written = file_bytes_;
    struct stat status {};
    char first_letter = 0;
    // The job may have closed the descriptor just now, which its next write puts right.
    if (fstat(descriptor, &status) != 0 || pread(descriptor, &first_letter, 1, 0) < 0) return require(errno == EBADF);
    // A write may have brought a truncated file back to its length, but then it starts with a hole.
    const auto size = static_cast<uint64_t>(status.st_size);
    if (first_letter != spool_magic[0] || size < sizeof(Header)) abandon_header();
    if (size < written || truncated_) throw Failure{ENODATA};
    if (status.st_nlink == 0) throw Failure{ENOENT};
}

// The file stays, so that the report can name it.
void Log::abandon_header() noexcept {
    truncated_ = true;
    if (!header_abandoned_.exchange(true)) replace_with_plain_memory(header_, sizeof(Header));
}

bool Log::absorb_fault(const void* address) noexcept {
    if (relay_) return false;
    const size_t window_bytes = window_slots_ * sizeof(Slot);
    const bool in_header = lies_in(address, header_, sizeof(Header));
    const bool in_messages = lies_in(address, messages_, sizeof(MessageRing));
    if (!in_header && !in_messages && !lies_in(address, window_.slots_, window_bytes)) return false;
    truncated_ = true;
    window_.limit_ = 0;
    if (in_messages) return replace_with_plain_memory(messages_, sizeof(MessageRing));
    return in_header ? replace_with_plain_memory(header_, sizeof(Header))
                     : replace_with_plain_memory(window_.slots_, window_bytes);
}

void Log::wait_until_published(const Slot& slot) {
    // Its thread may have been preempted for long. One that never comes back must not hang the job.
    const int64_t deadline_ns = monotonic_ns() + 30 * second_ns;
    while (__atomic_load_n(&slot.head, __ATOMIC_ACQUIRE) == 0) {
        // Truncation wipes slots too.
        check_file(file_.descriptor());
        if (monotonic_ns() > deadline_ns) throw Failure{ETIMEDOUT};
        usleep(20);
    }
}

void Log::freeze() {
    const Position head = window_.head_.fetch_or(frozen) & ~frozen;
    const Slot* const slots = window_.slots_;
    const Position mask = window_.mask_;
    for (Position position = next_; position < head; ++position) {
        const Slot& slot = slots[position & mask];
        if (__atomic_load_n(&slot.head, __ATOMIC_ACQUIRE) == 0) wait_until_published(slot);
    }
    if (truncated_) throw Failure{ENODATA};
    next_ = head;
}

void Log::start_segment() {
    if (room() > 0) {
        const Slot skip = Slot::make(next_, Tag::record, 0, record_stamp(RecordKind::skip, ""));
        append({&skip, 1});
    }
    if (relay_) relay_->leave_blank(segment_end_);
    next_ = prepared_ = segment_end_;
    segment_end_ += ring().segment_slots;
    restore_descriptor();
    header_->word(Live::claimed) = segment_end_;
}

// Writes zeros ahead of the log. That finds a full disk in time, and wipes what the last lap left.
void Log::prepare(Position written_until) {
    static char zeros[largest_window_slots * sizeof(Slot)];
    check_file(descriptor());
    // In small steps at first, so that a short job leaves a small file.
    const uint64_t page_slots = sysconf(_SC_PAGESIZE) / sizeof(Slot);
    const uint64_t step = std::clamp(std::bit_floor(written_until), page_slots, window_slots_);
    const Position end = std::min((written_until / step + 1) * step, segment_end_);
    write(ring().byte_of(written_until), zeros, (end - written_until) * sizeof(Slot));
    prepared_ = end;
    header_->word(Live::prepared) = prepared_;
}

void Log::append(std::span<const Slot> slots) {
    const Position end = next_ + slots.size();
    if (relay_) {
        relay_->append(next_, slots);
    } else if (end <= mapped_until_) {
        // Each head before its body, so that a reader can step over a record that SIGKILL tore.
        for (size_t index = 0; index < slots.size(); index += slots[index].span()) {
            window_.publish(next_ + index, slots[index]);
            std::atomic_signal_fence(std::memory_order_seq_cst);
            std::ranges::copy(slots.subspan(index + 1, slots[index].span() - 1),
                              window_.slots_ + ((next_ + index) & window_.mask_) + 1);
        }
    } else if (end <= prepared_) {
        // This write would bring a truncated file back to its full length.
        if (end == prepared_) check_file(descriptor());
        require(overwrite_at(descriptor(), ring().byte_of(next_), slots.data(), slots.size_bytes()));
    } else {
        check_file(descriptor());
        write(ring().byte_of(next_), slots.data(), slots.size_bytes());
        prepare(end);
    }
    next_ = end;
}

void Log::map_window() {
    const Position start = next_ & ~window_.mask_;
    if (start >= window_end_) {
        const size_t bytes = window_slots_ * sizeof(Slot);
        // A window that straddles two page tables is filled page by page, which makes every call about 20 ns slower.
        if (window_.slots_ == nullptr) window_.slots_ = static_cast<Slot*>(map_fenced(bytes, bytes));
        map_file(window_.slots_, bytes, descriptor(), ring().byte_of(start));
        window_end_ = start + window_slots_;
    }
    mapped_until_ = std::min(prepared_, window_end_);
#ifdef MADV_POPULATE_WRITE
    // Cheaper than a fault per page, which is what an older kernel falls back to.
    madvise(window_.slots_, (mapped_until_ - start) * sizeof(Slot), MADV_POPULATE_WRITE);
#endif
}

MessageRing* Log::open_message_ring() {
    const MessageArea& area = identity_.messages;
    void* const memory = relay_ ? &relay_->memory().messages : map_fenced(sizeof(MessageRing));
    check_file(descriptor());
    write(area.start_byte, memory, area.bytes());
    if (relay_) {
        relay_->memory().has_messages = true;
    } else {
        map_file(memory, area.bytes(), descriptor(), area.start_byte);
    }
    return messages_ = static_cast<MessageRing*>(memory);
}

void Log::thaw() {
    if (relay_) {
        if (room() > 0) mapped_until_ = std::min(relay_->make_room(next_), segment_end_);
    } else if (room() > 0 && next_ >= mapped_until_) {
        if (next_ >= prepared_) prepare(next_);
        map_window();
    }
    window_.limit_.store(mapped_until_);
    window_.head_.store(next_);
}

void Log::flush() noexcept {
    if (relay_) relay_->copy_now();
}

void Log::set(Live word, uint64_t value) noexcept {
    header_->word(word) = value;
    if (relay_) word == Live::closed ? relay_->finish() : relay_->copy_now();
}

void Log::note_signs_of_life() noexcept {
    const ClockPair now = read_clock_pair(use_counter_);
    const double ns_per_tick = static_cast<double>(now.monotonic_ns - identity_.start.monotonic_ns) /
                               static_cast<double>(now.ticks - identity_.start.ticks);
    header_->word(Live::ns_per_tick) = std::bit_cast<uint64_t>(use_counter_ ? ns_per_tick : 1.0);
    header_->word(Live::heartbeat_ns) = now.monotonic_ns;
    header_->word(Live::taken) = window_.head() & ~frozen;
}

void Log::beat() {
    if (!relay_) check_file(file_.descriptor());
    note_signs_of_life();
    pair_due_ = true;
    window_.limit_ = 0;
    if (relay_) relay_->beat();
}

void Log::verify() {
    if (!relay_) return check_file(descriptor());
    // A copy looks at the file only if it has something to write.
    note_signs_of_life();
    relay_->copy_now();
    relay_->check();
}

void Log::disown() noexcept {
    window_.head_ |= frozen;
    file_.disown();
    if (relay_) {
        replace_with_plain_memory(&relay_->memory(), sizeof(RelayMemory));
        return;
    }
    replace_with_plain_memory(header_, sizeof(Header));
    if (messages_ != nullptr) replace_with_plain_memory(messages_, sizeof(MessageRing));
    unmap_fenced(std::exchange(window_.slots_, nullptr), window_slots_ * sizeof(Slot));
}

}  // namespace lockstep::spool
