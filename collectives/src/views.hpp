#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include "kernels/indexing.hpp"
#include "lockstep/collectives/tensor.hpp"

// Questions about tensor views, and views made from others. Nothing here touches an element.
namespace lockstep::collectives {

using Extents = std::array<int64_t, TensorView::max_dimensions>;

// A view's geometry, to change and apply again.
struct Layout {
    explicit Layout(const TensorView& view);
    [[nodiscard]] TensorView applied_to(const TensorView& view) const;

    size_t dimensions;
    int64_t offset = 0;  // in elements
    Extents shape;
    Extents strides;
};

[[nodiscard]] Dtype dtype_from_dlpack(DLDataType type);
// "[100, 1]" and "float32[100, 1]"
[[nodiscard]] std::string shape_text(std::span<const int64_t> shape);
[[nodiscard]] std::string tensor_text(const TensorView& view);

// The view, with an axis of length 1 if it has none.
[[nodiscard]] TensorView as_rows(const TensorView& view);
// The shape of `rows` rows like the view's.
[[nodiscard]] std::vector<int64_t> shape_with_rows(const TensorView& view, int64_t rows);
// A C-order view of other memory, with this view's shape and dtype.
[[nodiscard]] TensorView dense_like(const TensorView& view, void* data, DLDevice device);
// One element, seen as a whole tensor of this view's shape and dtype.
[[nodiscard]] TensorView repeated_like(const TensorView& view, const void* element, DLDevice device);

// Contiguous and aligned, so that MPI and the reduction kernels can use it as it lies.
[[nodiscard]] inline bool is_dense(const TensorView& view) {
    const auto alignment = static_cast<uintptr_t>(std::min<int64_t>(size_of(view.dtype()), 8));
    return view.contiguous() && (reinterpret_cast<uintptr_t>(view.data()) & (alignment - 1)) == 0;
}
// For views of one shape: whether each element of one is that same element of the other.
[[nodiscard]] bool same_elements(const TensorView& left, const TensorView& right);
// Whether the address ranges meet. Interleaved views count too.
[[nodiscard]] bool may_overlap(const TensorView& left, const TensorView& right);
// Whether two of its elements are certain to share an address.
[[nodiscard]] bool repeats_elements(const TensorView& view);

// Copies `from` to `to`, which have one shape and are not empty. With row lists, it copies `rows` rows, and the lists
// are the caller's to fill in. Axes are merged and ordered for the copy's speed.
[[nodiscard]] CopyPlan plan_copy(const TensorView& from, const TensorView& to, int64_t listed_rows = 0);

// `total` in `parts` lengths that differ by at most one, the longer ones first.
[[nodiscard]] std::vector<int64_t> split_evenly(int64_t total, int parts);

}  // namespace lockstep::collectives
