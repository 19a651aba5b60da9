#pragma once

#include <cstdint>

// A spool's log is a sequence of 16-byte slots. A position counts slots from the start of the process's recording.
namespace lockstep::spool {

using Position = uint64_t;
inline constexpr Position no_position = ~Position{0};

enum class Tag : uint8_t {
    record,  // the head of a longer record: `operand` is its length in bytes, `stamp` its kind and checksum
    entry,   // `operand` holds the sequence number and the context's number
    exit,    // `operand` is the distance back to the entry
    waited,  // likewise; the time is when the Wait that completed the call began
};

inline constexpr int stamp_bits = 52;
inline constexpr int context_bits = 20;
inline constexpr int seq_bits = 40;

[[nodiscard]] constexpr uint64_t low_bits(uint64_t value, int bits) { return value & ((uint64_t{1} << bits) - 1); }

[[nodiscard]] constexpr uint64_t entry_operand(uint64_t context, int64_t seq) {
    return low_bits(static_cast<uint64_t>(seq), seq_bits) << context_bits | low_bits(context, context_bits);
}

// `head` is stored last and is never 0, so it tells whether the slot was written.
struct Slot {
    uint64_t head = 0;  // from the top: 48 bits of the operand, 1 set bit, 13 check bits, 2 bits of tag
    uint64_t tail = 0;  // from the top: the operand's other 12 bits, the stamp

    [[nodiscard]] static constexpr Slot make(Position position, Tag tag, uint64_t operand, uint64_t stamp) {
        const uint64_t head = operand << 16 | 0x8000 | static_cast<uint64_t>(tag);
        const uint64_t tail = operand >> 48 << stamp_bits | low_bits(stamp, stamp_bits);
        const uint64_t check = ((head + (position << 20)) * 0x9e3779b97f4a7c15 + tail * 0xbf58476d1ce4e5b9) >> 51;
        return {head | check << 2, tail};
    }

    [[nodiscard]] constexpr Tag tag() const { return static_cast<Tag>(head & 3); }
    [[nodiscard]] constexpr uint64_t operand() const { return head >> 16 | tail >> stamp_bits << 48; }
    [[nodiscard]] constexpr uint64_t stamp() const { return low_bits(tail, stamp_bits); }
    [[nodiscard]] constexpr bool valid_at(Position position) const {
        return make(position, tag(), operand(), stamp()).head == head;
    }
    // How many slots this one and its body take.
    [[nodiscard]] constexpr uint64_t span() const { return tag() == Tag::record ? 1 + (operand() + 15) / 16 : 1; }
};
static_assert(sizeof(Slot) == 16 && context_bits + seq_bits == 48 + 64 - stamp_bits);

}  // namespace lockstep::spool
