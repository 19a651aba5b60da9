#include "spool/reader.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

namespace lockstep::spool {
namespace {

constexpr int64_t second_ns = 1'000'000'000;
constexpr int64_t silent_after_ns = 60 * second_ns;
constexpr int64_t gone_after_ns = 3600 * second_ns;
constexpr int64_t latest_time_ns = int64_t{1} << 61;
constexpr uint64_t largest_read_slots = 1 << 15;

bool possible_time(int64_t time_ns) { return time_ns >= 0 && time_ns < latest_time_ns; }

bool possible(const Identity& identity) {
    const auto& [start_byte, segment_slots, segments] = identity.ring;
    return identity.rank >= 0 && identity.rank < identity.world_size && identity.world_size <= most_ranks &&
           possible_time(identity.start.monotonic_ns) && possible_time(identity.start_unix_ns) &&
           start_byte >= sizeof(Header) && start_byte <= largest_segment_bytes && std::has_single_bit(segment_slots) &&
           segment_slots <= largest_segment_bytes / sizeof(Slot) && segments >= 2 && segments <= uint64_t{1} << 38 &&
           identity.snapshots.start_byte <= start_byte && identity.snapshots.slot_bytes <= start_byte &&
           identity.messages.start_byte <= start_byte && identity.messages.capacity <= MessageRing::most_messages;
}

RawWait wait_in(const WaitSlot& slot) {
    const uint64_t letters[3] = {slot.get(WaitSlot::function), slot.get(WaitSlot::function + 1), 0};
    const uint64_t flags = slot.get(WaitSlot::flags);
    const uint64_t count = slot.get(WaitSlot::target_count);
    RawWait wait{.function = reinterpret_cast<const char*>(letters),
                 .thread = static_cast<uint32_t>(slot.get(WaitSlot::owner) - 1),
                 .since_ticks = slot.since(),
                 .any = (flags & WaitSlot::any_flag) != 0,
                 .incomplete = (flags & WaitSlot::incomplete_flag) != 0 || count > WaitSlot::most_targets};
    if (const uint64_t call_site = slot.get(WaitSlot::call_site); call_site != 0) wait.call_site = Key{call_site};
    for (size_t index = 0; index < std::min<uint64_t>(count, WaitSlot::most_targets); ++index) {
        const size_t word = WaitSlot::first_target + index * WaitSlot::words_per_target;
        const uint64_t address = slot.get(word);
        const uint64_t rest = slot.get(word + 2);
        wait.targets.push_back({.kind = std::min(static_cast<WaitKind>(rest & 3), WaitKind::collective),
                                .peer = static_cast<int32_t>(address >> 32),
                                .tag = static_cast<int32_t>(address),
                                .comm_end = (rest & 4) != 0 ? std::optional{Key{slot.get(word + 1)}} : std::nullopt,
                                .call = (rest >> 3) - 1});
    }
    return wait;
}

// Copiers work side by side, so the wait for one counts for all. One that has been killed is waited for in vain.
class PatienceForCopiers {
public:
    // False, at once, if it has run out.
    bool pause() {
        constexpr int most_pauses = 500;
        constexpr useconds_t pause_us = 10'000;
        if (monotonic_ns() - last_pause_ns_ > silent_after_ns) renew();
        if (pauses_ >= most_pauses) return false;
        ++pauses_;
        last_pause_ns_ = monotonic_ns();
        usleep(pause_us);
        return true;
    }
    void renew() { pauses_ = 0; }

private:
    std::atomic<int> pauses_ = 0;
    std::atomic<int64_t> last_pause_ns_ = 0;
};

}  // namespace

std::unique_ptr<Reader> Reader::open(const std::string& path, bool job_ended) {
    static constinit PatienceForCopiers patience;
    for (bool has_waited = false;; has_waited = true) {
        // Opened anew each time, since only that makes an NFS client look for changes.
        File file{path, O_RDONLY};
        if (!file && errno == ENOENT) return nullptr;
        if (!file) throw Unreadable{path + " cannot be read: " + error_text(errno)};
        std::unique_ptr<Reader> reader{new Reader{std::move(file), path, job_ended}};
        if (has_waited && !reader->awaits_copier_) patience.renew();
        if (!reader->awaits_copier_ || !patience.pause()) return reader;
    }
}

Reader::Reader(File file, const std::string& path, bool job_ended) : file_{std::move(file)} {
    // Asked first: what is read after the process is known to be gone is final.
    const std::optional<bool> held = file_.held();
    read_header(path);
    if (is_final()) read_header(path);
    judge_liveness(held, job_ended);
}

void Reader::read_header(const std::string& path) {
    const size_t size = file_.read(0, &header_, sizeof header_);
    if (std::memcmp(header_.magic, spool_magic, std::min(size, sizeof spool_magic)) != 0) {
        throw Unreadable{path + " is not a Lockstep spool file, or its header is damaged"};
    }
    if (header_.version > spool_version) {
        throw Error{path + " has format version " + std::to_string(header_.version) +
                    ", which is newer than this Lockstep reads (" + std::to_string(spool_version) + ")"};
    }
    if (size < offsetof(Header, waits)) throw Unreadable{path + " is cut short within its header"};
    const std::string_view encoded{header_.identity, std::min<size_t>(header_.identity_bytes, sizeof header_.identity)};
    try {
        identity_ = decode<Identity>(encoded);
    } catch (const Damage&) {
        identity_ = {};
    }
    end_ = header_.get(Live::prepared);
    // The two positions are read one after the other, while the writer may be moving both.
    static_cast<void>(file_.read(offsetof(Header, live), &header_.word(Live::claimed), sizeof(uint64_t)));
    const Position claimed = header_.get(Live::claimed);
    const uint64_t ending = header_.get(Live::ending) >> 32;
    if (header_.version == 0 || checksum(encoded) != header_.identity_checksum || !possible(identity_) ||
        claimed >= Position{1} << 59 || end_ > claimed || ending > static_cast<uint64_t>(last_enumerator<EndKind>) ||
        !possible_time(static_cast<int64_t>(header_.get(Live::heartbeat_ns))) ||
        !(ns_per_tick() > 0 && ns_per_tick() < 1000)) {
        throw Unreadable{path + " is damaged in its header"};
    }
}

void Reader::judge_liveness(std::optional<bool> held, bool job_ended) {
    static const uint64_t own_boot = boot_identity();
    static const uint64_t own_clock = clock_identity();
    struct stat status {};
    fstat(file_.descriptor(), &status);
    file_bytes_ = status.st_size;
    last_seen_ns_ = static_cast<int64_t>(header_.get(Live::heartbeat_ns));

    const bool is_copy = copy_state() != CopyState::none;
    if (is_final()) {
        liveness_ = Liveness::gone;
    } else if (held.value_or(false)) {
        awaits_copier_ = is_copy && identity_.holds_lock && !file_.held(Holder::owner).value_or(true);
        // A stopped process has no heartbeat, but is still there.
        if (identity_.clock.value == own_clock && ending().kind == EndKind::running) last_seen_ns_ = monotonic_ns();
    } else {
        // Its host's clock may be wrong, and so may the file server's; either one may vouch for it.
        const int64_t beat_unix_ns = identity_.start_unix_ns + (last_seen_ns_ - identity_.start.monotonic_ns);
        const int64_t changed_unix_ns = std::clamp<int64_t>(status.st_mtime, 0, latest_time_ns / second_ns) * second_ns;
        const int64_t quiet_ns = std::min(std::abs(unix_ns() - beat_unix_ns), std::abs(unix_ns() - changed_unix_ns));
        const bool lock_tells = held.has_value() && identity_.holds_lock && identity_.boot.value == own_boot;
        if (quiet_ns > silent_after_ns) liveness_ = Liveness::silent;
        // A process that exits has copied everything itself.
        awaits_copier_ =
            is_copy && job_ended && !lock_tells && liveness_ == Liveness::alive && ending().kind != EndKind::exited;
        const int64_t patience_ns = ending().kind == EndKind::exited ? silent_after_ns : gone_after_ns;
        if (job_ended || lock_tells || quiet_ns > patience_ns) liveness_ = Liveness::gone;
    }
}

std::vector<RawWait> Reader::waits() const {
    std::vector<RawWait> waits;
    if (header_is_ahead_) return waits;
    for (size_t index = 0; index < Header::wait_slot_count; ++index) {
        const WaitSlot& slot = header_.waits[index];
        if (slot.since() == 0 || slot.get(WaitSlot::owner) == 0) continue;
        // If the same wait is still on, the slot did not change while it was read.
        uint64_t since = 0;
        static_cast<void>(file_.read(offsetof(Header, waits) + index * sizeof slot, &since, sizeof since));
        if (since == slot.since()) waits.push_back(wait_in(slot));
    }
    return waits;
}

Ending Reader::ending() const {
    const uint64_t word = header_is_ahead_ && liveness_ == Liveness::alive ? 0 : header_.get(Live::ending);
    return {static_cast<EndKind>(word >> 32), static_cast<int32_t>(word)};
}

bool Reader::may_lack_end() const {
    if (liveness_ == Liveness::alive || is_final()) return false;
    return header_is_ahead_ || !messages_have_arrived() ||
           (copy_state() == CopyState::lagging && ending().kind == EndKind::running);
}

bool Reader::messages_have_arrived() const {
    MessageRing::Head head;
    const uint64_t changes = header_.get(Live::message_changes);
    if (changes > 0) file_.read(identity_.messages.start_byte, &head, sizeof head);
    return head.changes >= changes;
}

MessageArea::Glance Reader::glance_at_messages() const {
    return messages_have_arrived() ? identity_.messages.glance(file_) : MessageArea::Glance{.stamp = ~uint64_t{0}};
}

std::optional<MessageArea::Content> Reader::latest_messages() const {
    return messages_have_arrived() ? identity_.messages.read(file_) : std::nullopt;
}

double Reader::ns_per_tick() const { return std::bit_cast<double>(header_.get(Live::ns_per_tick)); }

bool Reader::log_has_grown() const {
    Position prepared = 0;
    Slot next;
    file_.read(byte_of(Live::prepared), &prepared, sizeof prepared);
    if (position_ < end_) file_.read(identity_.ring.byte_of(position_), &next, sizeof next);
    return prepared != end_ || next.head != 0;
}

void Reader::skip_to_newest() {
    // Enough for the calls that are still open, where a segment has only just begun.
    constexpr uint64_t least_slots = 4096;
    skipped_ = identity_.ring.segment_start(taken() - std::min(taken(), least_slots));
}

void Reader::seek(Position position) {
    position_ = buffer_start_ = position;
    buffer_.clear();
}

const Slot* Reader::fetch(uint64_t count) {
    if (position_ + count <= buffer_start_ + buffer_.size()) return &buffer_[position_ - buffer_start_];
    const Ring& ring = identity_.ring;
    const Position stop = std::min(ring.segment_end(position_), end_);
    if (position_ + count > stop) return nullptr;
    // Little at first, since a live fold usually finds little that is new.
    read_slots_ = std::min(2 * read_slots_, largest_read_slots);
    buffer_start_ = position_;
    buffer_.resize(std::min(std::max(count, read_slots_), stop - position_));
    buffer_.resize(file_.read(ring.byte_of(position_), buffer_.data(), buffer_.size() * sizeof(Slot)) / sizeof(Slot));
    if (liveness_ != Liveness::gone) {
        Position claimed = 0;
        static_cast<void>(file_.read(offsetof(Header, live), &claimed, sizeof claimed));
        if (position_ < ring.oldest(claimed)) buffer_.clear();
    } else if (buffer_.size() < count && !stop_if_unsynced()) {
        throw CutShort{"it ends after " + std::to_string(file_bytes_) + " bytes"};
    }
    return buffer_.size() < count ? nullptr : buffer_.data();
}

bool Reader::stop_if_unsynced() {
    const bool is_unsynced = copy_state() != CopyState::none && position_ >= taken();
    header_is_ahead_ |= is_unsynced;
    return is_unsynced;
}

bool Reader::has_blank_sector(uint64_t slots) const {
    constexpr uint64_t sector_bytes = 512;
    const uint64_t start = identity_.ring.byte_of(position_);
    for (uint64_t at = start - start % sector_bytes; at < start + slots * sizeof(Slot); at += sector_bytes) {
        std::string sector(sector_bytes, '\0');
        if (file_.read(at, sector.data(), sector_bytes) > 0 && sector.find_first_not_of('\0') == sector.npos)
            return true;
    }
    return false;
}

void Reader::refuse(uint64_t slots) const {
    const std::string record = "the record at byte " + std::to_string(identity_.ring.byte_of(position_));
    throw Damage{record + (has_blank_sector(slots) ? " reads as zeros" : " is not valid")};
}

bool Reader::was_written(Position position) const {
    const EndKind end = ending().kind;
    // A signal may come between a thread's taking a slot and filling it.
    const bool interrupted = end == EndKind::running || end == EndKind::killed || end == EndKind::crashed;
    return position + (interrupted ? 1 : 0) < taken();
}

// SIGKILL can leave two things behind: one torn record with nothing after it, or slots that threads had taken but not
// filled, with only other threads' single slots after them. Both lie in the last window.
bool Reader::recover(uint64_t torn_slots) {
    if (stop_if_unsynced()) return false;
    const Position start = position_;
    const auto refuse_start = [&] {
        seek(start);
        refuse(std::max<uint64_t>(torn_slots, 1));
    };
    if (liveness_ != Liveness::gone) {
        // From another host, a process is not known to be gone until long after its end. Its ending must not be
        // believed without the calls before it.
        const bool ended = ending().kind != EndKind::running || liveness_ == Liveness::silent;
        if (ended && was_written(start) && has_blank_sector(std::max<uint64_t>(torn_slots, 1))) refuse_start();
        return false;
    }
    const bool closed = header_.get(Live::closed) != 0 && failure() == 0;
    position_ = std::min(position_ + torn_slots, end_);
    if ((closed && torn_slots > 0) || end_ - position_ > largest_window_slots) refuse_start();
    for (; position_ < end_; ++position_) {
        const Slot* const slot = fetch(1);
        if (slot == nullptr) refuse_start();
        if (slot->head == 0) continue;
        constexpr uint64_t most_threads_at_once = 128;
        if (closed || torn_slots > 0 || position_ - start > most_threads_at_once) refuse_start();
        after_hole_ = true;
        return true;
    }
    if (was_written(start)) refuse_start();
    return false;
}

bool Reader::next(Item& item) {
    while (position_ < end_) {
        const Slot* slots = fetch(1);
        if (slots == nullptr) {
            stop_if_unsynced();
            return false;
        }
        item = {position_, *slots, {}};
        if (item.slot.head == 0) {
            if (recover(0)) continue;
            return false;
        }
        const uint64_t span = item.slot.span();
        const bool is_record = item.slot.tag() == Tag::record;
        if (!item.slot.valid_at(position_) || (is_record && after_hole_) ||
            position_ + span > identity_.ring.segment_end(position_)) {
            if (!stop_if_unsynced() && liveness_ == Liveness::gone) refuse();
            return false;
        }
        if (is_record) {
            slots = fetch(span);
            if (slots != nullptr) item.body = {reinterpret_cast<const char*>(slots + 1), item.slot.operand()};
            if (slots == nullptr || record_stamp(item.kind(), item.body) != item.slot.stamp()) return recover(span);
            if (item.kind() == RecordKind::skip) {
                position_ = identity_.ring.segment_end(position_);
                continue;
            }
        }
        position_ += span;
        return true;
    }
    return false;
}

}  // namespace lockstep::spool
