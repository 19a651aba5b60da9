#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

#include "spool/message_ring.hpp"
#include "spool/records.hpp"
#include "spool/snapshot.hpp"
#include "spool/wait_slot.hpp"

// A spool file is a Header, room for stacks and for the latest messages, and then a ring of equal segments, which holds
// the log. Each segment defines all that its calls refer to, so the oldest can be overwritten.
namespace lockstep::spool {

inline constexpr char spool_magic[8] = {'L', 'K', 'S', 'T', 'S', 'P', 'L', '\n'};
inline constexpr uint32_t spool_version = 1;
inline constexpr uint64_t largest_segment_bytes = uint64_t{16} << 20;
// The writer maps this much at a time, and prepares no further ahead.
inline constexpr uint64_t largest_window_slots = (uint64_t{256} << 10) / sizeof(Slot);

struct Ring {
    uint64_t start_byte = 0;
    uint64_t segment_slots = 0;  // a power of two
    uint64_t segments = 0;

    [[nodiscard]] uint64_t slots() const { return segment_slots * segments; }
    [[nodiscard]] uint64_t byte_of(Position position) const { return start_byte + position % slots() * sizeof(Slot); }
    [[nodiscard]] Position segment_start(Position position) const { return position & ~(segment_slots - 1); }
    [[nodiscard]] Position segment_end(Position position) const { return segment_start(position) + segment_slots; }
    // The first position that is still there once the writer has touched everything before `claimed`.
    [[nodiscard]] Position oldest(Position claimed) const {
        return claimed <= slots() ? 0 : segment_end(claimed - 1) - slots();
    }
};

// What never changes.
struct Identity {
    Key file;  // random
    std::string run_id;
    std::string launch;
    int32_t rank = 0;
    int32_t world_size = 0;
    int64_t pid = 0;
    std::string host;
    std::string program;
    std::string visible_devices;
    Key boot;
    Key clock;
    ClockPair start;
    int64_t start_unix_ns = 0;
    bool holds_lock = false;  // so that on its own host, a file without a lock has no writer
    uint64_t max_bytes = 0;
    Ring ring;
    PathRules paths;
    SnapshotArea snapshots;
    MessageArea messages;
    uint64_t history_bytes = 0;  // the part of max_bytes for its calls in the trace; 0 from writers that allowed all
};
LOCKSTEP_LAYOUT(PathRules, x.cut, x.own);
LOCKSTEP_LAYOUT(SnapshotArea, x.start_byte, x.slot_bytes);
LOCKSTEP_LAYOUT(MessageArea, x.start_byte, x.capacity, x.keeps_all);
LOCKSTEP_LAYOUT(Ring, x.start_byte, x.segment_slots, x.segments);
LOCKSTEP_LAYOUT(Identity, x.file, x.run_id, x.launch, x.rank, x.world_size, x.pid, x.host, x.program, x.visible_devices,
                x.boot, x.clock, x.start, x.start_unix_ns, x.holds_lock, x.max_bytes, x.ring,
                added(x.paths, x.snapshots, x.messages, x.history_bytes));

// What the writer keeps up to date. Each word makes sense alone.
enum class Live : uint8_t {
    claimed,       // the position before which the writer may have overwritten an earlier lap
    prepared,      // the position before which the log holds this lap's slots or zeros
    heartbeat_ns,  // on the monotonic clock
    ns_per_tick,   // a double
    ending,        // EndKind in the upper half and the code in the lower
    failure,       // the errno that stopped the recording
    closed,        // 1 once nothing more will be written
    busy_threads,  // as in Process
    taken,         // the position before which every slot was taken at the last sign of life; 0 from older writers
    // These two are for a file that is a copy of the host's memory. Only the log before `taken` is sure to be in it.
    copy,             // a CopyState
    message_changes,  // as in MessageRing::Head; a ring with fewer has yet to arrive
};

enum class CopyState : uint8_t {
    none,     // the process writes to the file itself
    lagging,  // it was making calls or messages when this was written, so it has probably made more
    level,    // it had made none for a second
    final,    // it has ended, and the file has everything
};

// Why a recording stopped, from Live::failure.
[[nodiscard]] std::string failure_text(int error_number);

struct Header {
    static constexpr size_t wait_slot_count = 28;

    char magic[8];
    uint32_t version;
    uint32_t identity_bytes;
    uint64_t identity_checksum;
    std::atomic<uint64_t> live[13];
    char identity[3968];
    WaitSlot waits[wait_slot_count];

    [[nodiscard]] std::atomic<uint64_t>& word(Live which) { return live[static_cast<size_t>(which)]; }
    [[nodiscard]] uint64_t get(Live which) const { return live[static_cast<size_t>(which)].load(); }
    // Changes whenever a thread begins or ends a wait.
    [[nodiscard]] uint64_t wait_activity() const {
        uint64_t sum = 0;
        for (const WaitSlot& slot : waits) sum += slot.since() + slot.get(WaitSlot::last_ticks);
        return sum;
    }
};
static_assert(sizeof(Header) == 32768 && offsetof(Header, waits) == 4096);

[[nodiscard]] constexpr uint64_t byte_of(Live word) {
    return offsetof(Header, live) + static_cast<size_t>(word) * sizeof(uint64_t);
}

}  // namespace lockstep::spool
