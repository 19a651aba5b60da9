#include "spool/size_cap.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>

namespace lockstep::spool {
namespace {

// An empty trace, and the journal of a change to most of its tables.
constexpr uint64_t least_trace_bytes = uint64_t{256} << 10;
// Enough for the calls of the smallest log.
constexpr uint64_t least_history_bytes = uint64_t{24} << 10;

uint64_t page_bytes() { return static_cast<uint64_t>(sysconf(_SC_PAGESIZE)); }

// Three slots take a tenth of a small cap. They are a hole in the file until they are written.
SnapshotArea snapshots_within(uint64_t max_bytes) {
    constexpr uint64_t largest_slot_bytes = uint64_t{64} << 10;
    return {std::max<uint64_t>(sizeof(Header), page_bytes()),
            std::min(max_bytes / 32, largest_slot_bytes) / page_bytes() * page_bytes()};
}

// A small cap gets a shorter tail. The ring is a hole in the file until the first message.
MessageArea messages_within(uint64_t max_bytes, uint64_t start, MessagesKept kept) {
    if (kept == MessagesKept::none) return {start};
    const uint64_t fitting = std::bit_floor(max_bytes / 16 / sizeof(Message));
    return {start, std::min(fitting, MessageRing::most_messages), kept == MessagesKept::all};
}

uint64_t end_of(const MessageArea& area) {
    return area.start_byte + (area.capacity > 0 ? (area.bytes() - 1) / page_bytes() + 1 : 0) * page_bytes();
}

}  // namespace

void share_out_cap(const WriterOptions& options, Identity& identity) {
    const uint64_t cap = identity.max_bytes = std::max(options.max_bytes, smallest_max_bytes);
    identity.snapshots = snapshots_within(options.keeps_stacks ? cap : 0);
    identity.messages = messages_within(cap, identity.snapshots.end_byte(), options.messages);
    const uint64_t log_start = end_of(identity.messages);
    // A cap that the fixed parts nearly fill is overstepped, so that some calls are kept.
    const uint64_t room = cap - std::min(log_start + least_trace_bytes / options.world_size, cap / 2);

    // Half is for the log, in many segments, so that dropping one loses little. A fifth is for the trace. The rest is
    // for the calls that a fold adds before it drops older ones, and for the journal of a drop, which may take them
    // all.
    const uint64_t segment = std::clamp(std::bit_floor(cap / 24), 2 * page_bytes(), largest_segment_bytes);
    identity.ring = {log_start, segment / sizeof(Slot), std::max<uint64_t>(room / 2 / segment, 3)};
    identity.history_bytes = std::max(room / 5, least_history_bytes);
}

}  // namespace lockstep::spool
