#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "replay/plan/plan.hpp"
#include "rules/geometry.hpp"

// Where a call's data lies in memory.
namespace lockstep::replay {

struct Block {
    int64_t count = 0;  // never negative; 0 if there is no type
    DatatypePtr type;
    int64_t offset = 0;  // in bytes

    [[nodiscard]] Signature signature() const { return count > 0 ? type->signature.times(count) : Signature{}; }
};

// Adjacent elements of one dtype in packed data.
struct ElementRun {
    Dtype dtype = Dtype::unknown;
    int64_t count = 0;
    bool operator==(const ElementRun&) const = default;
};

// The data in one buffer. Packed, its blocks lie end to end, each in type-map order.
struct Layout {
    std::vector<Block> blocks;

    [[nodiscard]] Signature signature() const;
    [[nodiscard]] std::vector<ElementRun> elements() const;
    // The bytes that the blocks touch. Throws Error if that cannot be counted in 63 bits.
    [[nodiscard]] Bounds span() const;
    void for_each_run(const RunVisitor& visit) const;
    [[nodiscard]] std::vector<std::byte> pack(const std::byte* memory) const;
    void unpack(std::span<const std::byte> packed, std::byte* memory) const;
};

[[nodiscard]] Layout layout_of(const Fingerprint& call, Side side, const Seat& seat);

// What a call reads and writes at one rank.
struct Traffic {
    Layout input;
    Layout output;
    Side input_side = Side::send;  // the buffer that each lies in; in place, both lie in one
    Side output_side = Side::recv;
};
// With `by_index`, an array's elements come in the order of their indices, wherever its strides put them.
[[nodiscard]] Traffic traffic_of(const Fingerprint& call, const Seat& seat, bool by_index = false);

// The bytes of a buffer that the call or its array may touch, and how much of that needs real memory.
struct Footprint {
    Bounds span;
    int64_t resident_bytes = 0;

    [[nodiscard]] bool sparse() const { return resident_bytes < span.extent; }
};
[[nodiscard]] Footprint footprint_of(const Fingerprint& call, Side side, const Seat& seat, bool by_index);

}  // namespace lockstep::replay
