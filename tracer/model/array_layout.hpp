#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "model/fingerprint.hpp"

namespace lockstep {

// How a side of a call is divided among peers.
struct PeerShares {
    int32_t blocks = 0;   // of `count` items each; 0 for a side that is not divided. A count vector has its own
    bool adjoin = false;  // a count vector has no displacements
};

// Recorded data as the program's array. The data is packed: peers' blocks lie end to end, each in type-map order. A
// position counts the elements in that order, and an index has a number for each axis of the array.
//
// The shape is the tensor's if the call moves all of it, or whole rows from its start. Otherwise it is the datatype's,
// after an axis for the peers if each has an equal block. The elements of a struct make a last axis.
class ArrayLayout {
public:
    // Without elements.
    ArrayLayout() = default;
    // A buffer that makes no sense, such as one with a negative count, has no elements.
    explicit ArrayLayout(const Buffer& buffer, PeerShares shares = {});
    // The same, for data of this size: a receive's may be shorter than its buffer. Data that fits no number of items
    // is a row of bytes.
    [[nodiscard]] ArrayLayout fitted_to(int64_t bytes) const;

    [[nodiscard]] const std::vector<int64_t>& shape() const { return shape_; }
    // The tensor's where it has one. `mixed` if the elements differ.
    [[nodiscard]] Dtype dtype() const { return dtype_; }
    [[nodiscard]] int64_t elements() const { return elements_; }
    [[nodiscard]] int64_t bytes() const { return bytes_; }
    // Whether an index holds for the memory at the buffer's address, and not just for the part that the call moves.
    [[nodiscard]] bool indexes_memory() const { return strides_in_memory_; }

    struct Element {
        Dtype dtype = Dtype::unknown;
        int64_t offset = 0;  // in bytes of the packed data
    };
    // These three need a position below elements().
    [[nodiscard]] Element element(int64_t position) const;
    [[nodiscard]] std::vector<int64_t> index_of(int64_t position) const;
    // How many bytes after the buffer's address the element lay. Gaps and displacements make it differ from its offset.
    [[nodiscard]] int64_t memory_offset(int64_t position) const;
    // The position of what the call's datatype takes for this element. They differ where a complex array is sent as
    // doubles, or any as bytes.
    [[nodiscard]] int64_t position_of_sent(int64_t element) const;

    // Visits the packed data as runs of one dtype.
    void for_each_run(const RunVisitor& visit) const;
    // The same for one record: the last axis of a mixed array, or one element of any other.
    void for_each_field(const RunVisitor& visit) const;
    // The elements by ascending index, with the last axis running fastest. Needs bytes() bytes.
    [[nodiscard]] std::vector<std::byte> in_index_order(std::span<const std::byte> packed) const;

private:
    // Adjacent peers' blocks with one count and type.
    struct Stretch {
        DatatypePtr type;
        int64_t count = 0;  // items in each block
        int64_t blocks = 1;
        int64_t offset = 0;  // of the first block in memory, in bytes
        int64_t step = 0;
    };
    struct Place : Element {
        int64_t memory_offset = 0;
    };

    [[nodiscard]] bool find_stretches();
    void take_shape_of_datatype();
    void take_shape_of_tensor();
    void follow_memory(const std::vector<int64_t>& shape, std::vector<int64_t> strides);
    [[nodiscard]] Bounds memory_span() const;
    [[nodiscard]] Place place_of(int64_t position) const;
    void unravel(int64_t offset, std::vector<int64_t>& index) const;

    Buffer buffer_;
    PeerShares shares_;
    std::vector<Stretch> stretches_;
    Dtype dtype_ = Dtype::unknown;
    Dtype sent_dtype_ = Dtype::unknown;
    int64_t elements_ = 0;
    int64_t bytes_ = 0;

    std::vector<int64_t> shape_{0};
    std::vector<int64_t> strides_{1};  // in elements
    bool strides_in_memory_ = false;   // else in the packed data
    std::vector<size_t> axes_by_stride_{0};
    DatatypePtr record_;  // of a mixed array; null if its blocks have different types
};

}  // namespace lockstep
