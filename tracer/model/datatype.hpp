#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "model/dtype.hpp"
#include "model/signature.hpp"

namespace lockstep {

// MPI's datatype constructors, reduced to those that replay needs. Strides and displacements are in bytes.
enum class Combiner : uint8_t {
    basic,       // dtype
    pair,        // a predefined pair such as MPI_DOUBLE_INT: like structure, with two blocks of one
    duplicate,   // children[0]; also a resized type, whose bounds differ from the child's
    contiguous,  // count of children[0]
    vector,      // count blocks of lengths[0] children[0], stride apart
    indexed,     // blocks of lengths[i] children[0] at displacements[i]
    structure,   // blocks of lengths[i] children[i] at displacements[i]
    subarray,    // lengths of children[0] out of sizes, from starts, in fortran_order or C order
    opaque,      // count of children[0] in a layout that is not recorded
};
constexpr Combiner last_of(Combiner) { return Combiner::opaque; }

struct Datatype;
using DatatypePtr = std::shared_ptr<const Datatype>;

struct Bounds {
    int64_t lower = 0;
    int64_t extent = 0;
    [[nodiscard]] int64_t upper() const { return lower + extent; }
    bool operator==(const Bounds&) const = default;
};

struct Datatype {
    Combiner combiner = Combiner::basic;
    Dtype dtype = Dtype::unknown;
    bool fortran_order = false;
    int64_t count = 0;
    int64_t stride = 0;
    std::vector<int64_t> lengths;
    std::vector<int64_t> displacements;
    std::vector<int64_t> sizes;
    std::vector<int64_t> starts;
    std::vector<DatatypePtr> children;

    // make_datatype fills in the rest.
    Bounds bounds;       // the step from one item to the next
    Bounds true_bounds;  // the bytes that one item touches
    Signature signature;
    bool dense = false;         // items lie end to end from offset 0, in type-map order, and hold one dtype
    bool padded = false;        // it may hold long doubles, some of whose bytes mean nothing
    bool layout_known = false;  // no part of it is opaque
    uint64_t identity = 0;      // a hash of the whole tree

    [[nodiscard]] bool derived() const { return combiner != Combiner::basic && combiner != Combiner::pair; }
};

[[nodiscard]] DatatypePtr basic_datatype(Dtype dtype);
// Completes a description. Pass MPI's own bounds where there are any: they include padding and resizing.
// Throws Error if the description contradicts itself.
[[nodiscard]] DatatypePtr make_datatype(Datatype description, std::optional<Bounds> bounds = std::nullopt);

// [count], or what a subarray, vector or contiguous type says.
[[nodiscard]] std::vector<int64_t> shape_of(const Datatype& type, int64_t count);

// Visits `count` items in type-map order, as runs of adjacent elements. Needs layout_known.
using RunVisitor = std::function<void(int64_t byte_offset, Dtype dtype, int64_t elements)>;
void for_each_run(const Datatype& type, int64_t count, const RunVisitor& visit, int64_t byte_offset = 0);

}  // namespace lockstep
