#pragma once

#include <cstdint>

#include "transport.hpp"
#include "views.hpp"

// How a tensor is cut into the chunks that travel. Every rank must cut alike, whatever its own strides.
namespace lockstep::collectives {

using AxisSet = uint32_t;

// Boxes that cover a shape, in C order. With no fast axes, the boxes of a contiguous tensor are contiguous.
class Tiling {
public:
    // The fast axes share a box's elements evenly, so that no rank reads or writes its memory in short runs.
    Tiling(std::span<const int64_t> shape, int64_t most_elements, AxisSet fast_axes = 0);

    [[nodiscard]] int64_t count() const { return count_; }
    [[nodiscard]] int64_t box_elements() const { return box_elements_; }
    [[nodiscard]] TensorView box(const TensorView& whole, int64_t index) const;

private:
    Extents box_shape_;
    int64_t box_elements_ = 1;
    int64_t count_ = 1;
};

// The axes along which the view's memory runs.
[[nodiscard]] AxisSet fast_axes_of(const TensorView& view);

// What the ranks learn about each other before moving a large tensor.
struct Survey {
    bool laid_out_alike = true;
    AxisSet fast_axes = 0;  // of any rank
    bool any_gpu = false;
    bool one_node = true;
    bool same_task = true;
};

// Collective. Either view may be absent; the others have `dimensions` axes. `task` is a digest of what the rank is
// about to do.
[[nodiscard]] Survey survey(Transport& transport, int dimensions, const TensorView& input, const TensorView& output,
                            int64_t task = 0);

// The view with its axes reordered and reversed so that C order walks up through the memory of `model`.
[[nodiscard]] TensorView in_memory_order_of(const TensorView& model, const TensorView& view);

// The most bytes in one message. Chunks that stay in the cache are several times faster than one large call.
[[nodiscard]] int64_t chunk_bytes_for(const Options& options, const Survey& ranks = {});

}  // namespace lockstep::collectives
