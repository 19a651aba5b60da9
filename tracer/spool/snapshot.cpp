#include "spool/snapshot.hpp"

#include <unordered_map>

#include "spool/records.hpp"

namespace lockstep::spool {
namespace {

// The frames of one module or function differ only in these, and share all their text.
struct PackedFrame {
    uint32_t unit = 0;
    int32_t line = 0;
    uint64_t offset = 0;
};

// A value whose stacks have been moved out, in the order of `stacks_of`.
template <typename Value>
struct Packed {
    std::vector<Frame> units;
    std::vector<std::vector<PackedFrame>> stacks;
    Value value;
};

}  // namespace

LOCKSTEP_LAYOUT(PackedFrame, x.unit, x.line, x.offset);
LOCKSTEP_LAYOUT(Sighting, x.samples, x.ran);
LOCKSTEP_LAYOUT(SampledThread, x.thread, x.name, x.activity, x.sightings);
LOCKSTEP_LAYOUT(Samples, x.time_ns, x.threads);
LOCKSTEP_LAYOUT(RawFailure, x.facts.cause, x.facts.thread, x.facts.time_ns, x.facts.what, x.facts.text,
                x.facts.unwinding, x.mangled);
LOCKSTEP_LAYOUT(Packed<Samples>, x.units, x.stacks, x.value);
LOCKSTEP_LAYOUT(Packed<RawFailure>, x.units, x.stacks, x.value);

namespace {

constexpr uint64_t sample_slots = 2;
constexpr uint64_t failure_slot = sample_slots;

struct SlotHead {
    uint64_t bytes = 0;  // 0 for an empty slot
    uint64_t checksum = 0;
};

std::vector<RawStack*> stacks_of(RawFailure& failure) { return {&failure.stack}; }

std::vector<RawStack*> stacks_of(Samples& samples) {
    std::vector<RawStack*> stacks;
    for (SampledThread& thread : samples.threads) {
        for (Sighting& sighting : thread.sightings) stacks.push_back(&sighting.stack);
    }
    return stacks;
}

template <typename Value>
std::string pack(Value value) {
    Packed<Value> packed{.value = std::move(value)};
    std::unordered_map<std::string, uint32_t> units;
    for (RawStack* const stack : stacks_of(packed.value)) {
        std::vector<PackedFrame>& frames = packed.stacks.emplace_back();
        for (Frame& frame : *stack) {
            frames.push_back({0, std::exchange(frame.site.line, 0), std::exchange(frame.site.offset, 0)});
            const auto [unit, is_new] = units.try_emplace(encode(frame), units.size());
            if (is_new) packed.units.push_back(std::move(frame));
            frames.back().unit = unit->second;
        }
    }
    return encode(packed);
}

template <typename Value>
Value unpack(std::string_view bytes) {
    auto packed = decode<Packed<Value>>(bytes);
    const std::vector<RawStack*> stacks = stacks_of(packed.value);
    if (stacks.size() != packed.stacks.size()) throw Damage{"a stack is missing"};
    for (size_t index = 0; index < stacks.size(); ++index) {
        for (const auto [unit, line, offset] : packed.stacks[index]) {
            if (unit >= packed.units.size()) throw Damage{"a frame is missing"};
            Site& site = stacks[index]->emplace_back(packed.units[unit]).site;
            site.line = line;
            site.offset = offset;
        }
    }
    return std::move(packed.value);
}

template <typename List>
bool halve(List& list) {
    const bool had_any = !list.empty();
    list.resize(list.size() / 2);
    return had_any;
}

// These give up what matters least, and return false if nothing is left to give up.
bool shrink(RawFailure& failure) {
    constexpr size_t bytes_of_a_frame = 64;
    if (failure.facts.text.size() > failure.stack.size() * bytes_of_a_frame) return halve(failure.facts.text);
    return halve(failure.stack);
}

bool shrink(Samples& samples) {
    if (samples.threads.size() > 1) return halve(samples.threads);
    if (samples.threads.empty() || samples.threads[0].sightings.empty()) return false;
    std::vector<Sighting>& sightings = samples.threads[0].sightings;
    return sightings.size() > 1 ? halve(sightings) : halve(sightings[0].stack);
}

uint64_t byte_of(const SnapshotArea& area, uint64_t slot) { return area.start_byte + slot * area.slot_bytes; }

template <typename Value>
void write_slot(const SnapshotArea& area, int descriptor, uint64_t slot, Value value) {
    if (area.slot_bytes == 0) return;
    std::string bytes = pack(value);
    for (; sizeof(SlotHead) + bytes.size() > area.slot_bytes; bytes = pack(value)) {
        if (!shrink(value)) return;
    }
    const SlotHead head{bytes.size(), checksum(bytes)};
    bytes.insert(0, reinterpret_cast<const char*>(&head), sizeof head);
    static_cast<void>(write_at(descriptor, byte_of(area, slot), bytes.data(), bytes.size()));
}

SlotHead read_head(const SnapshotArea& area, const File& file, uint64_t slot) {
    SlotHead head;
    if (area.slot_bytes > 0) file.read(byte_of(area, slot), &head, sizeof head);
    return head;
}

template <typename Value>
std::optional<Value> read_slot(const SnapshotArea& area, const File& file, uint64_t slot, bool& whole) {
    const SlotHead head = read_head(area, file, slot);
    if (head.bytes == 0) return std::nullopt;
    std::string bytes(std::min(head.bytes, area.slot_bytes), '\0');
    file.read(byte_of(area, slot) + sizeof head, bytes.data(), bytes.size());
    try {
        if (checksum(bytes) == head.checksum) return unpack<Value>(bytes);
    } catch (const Damage&) {
        // The process's calls count all the same.
    }
    whole = false;
    return std::nullopt;
}

}  // namespace

void SnapshotArea::write(int descriptor, uint64_t serial, Samples samples) const {
    write_slot(*this, descriptor, serial % sample_slots, std::move(samples));
}

void SnapshotArea::write(int descriptor, RawFailure failure) const {
    write_slot(*this, descriptor, failure_slot, std::move(failure));
}

void SnapshotArea::clear_failure(int descriptor) const noexcept {
    const SlotHead empty;
    if (slot_bytes > 0) static_cast<void>(write_at(descriptor, byte_of(*this, failure_slot), &empty, sizeof empty));
}

uint64_t SnapshotArea::stamp(const File& file) const {
    uint64_t sum = 0;
    for (uint64_t slot = 0; slot <= failure_slot; ++slot) sum += read_head(*this, file, slot).checksum;
    return sum;
}

SnapshotArea::Content SnapshotArea::read(const File& file) const {
    Content content;
    for (uint64_t slot = 0; slot < sample_slots; ++slot) {
        std::optional<Samples> samples = read_slot<Samples>(*this, file, slot, content.whole);
        if (samples && (!content.samples || samples->time_ns > content.samples->time_ns))
            content.samples = std::move(samples);
    }
    content.failure = read_slot<RawFailure>(*this, file, failure_slot, content.whole);
    return content;
}

}  // namespace lockstep::spool
