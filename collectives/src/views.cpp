#include "views.hpp"

#include <algorithm>
#include <cstdlib>

namespace lockstep::collectives {
namespace {

struct ByteRange {
    intptr_t begin;
    intptr_t end;
};

ByteRange range_of(const TensorView& view) {
    const int64_t item = size_of(view.dtype());
    const auto first = reinterpret_cast<intptr_t>(view.data());
    ByteRange range{first, first + item};
    for (int axis = 0; axis < view.dimensions(); ++axis) {
        const int64_t reach = (view.shape()[axis] - 1) * view.strides()[axis] * item;
        (reach < 0 ? range.begin : range.end) += reach;
    }
    return range;
}

// Joins neighbours that run on from each other on both sides, and returns the new end.
CopyPlan::Axis* merge_axes(CopyPlan::Axis* begin, CopyPlan::Axis* end) {
    if (begin == end) return end;
    CopyPlan::Axis* last = begin;
    for (const CopyPlan::Axis* axis = begin + 1; axis != end; ++axis) {
        if (last->from_stride == axis->from_stride * axis->length &&
            last->to_stride == axis->to_stride * axis->length) {
            *last = {last->length * axis->length, axis->from_stride, axis->to_stride};
        } else {
            *++last = *axis;
        }
    }
    return last + 1;
}

}  // namespace

Layout::Layout(const TensorView& view) : dimensions{view.shape().size()} {
    std::ranges::copy(view.shape(), shape.begin());
    std::ranges::copy(view.strides(), strides.begin());
}

TensorView Layout::applied_to(const TensorView& view) const {
    void* data = view.data<char>() + offset * size_of(view.dtype());
    const std::span<const int64_t> new_shape{shape.data(), dimensions};
    const std::span<const int64_t> new_strides{strides.data(), dimensions};
    if (view.read_only()) return {static_cast<const void*>(data), view.dtype(), new_shape, new_strides, view.device()};
    return {data, view.dtype(), new_shape, new_strides, view.device()};
}

std::string shape_text(std::span<const int64_t> shape) {
    std::string text = "[";
    for (const int64_t length : shape) text += (text.size() > 1 ? ", " : "") + std::to_string(length);
    return text + "]";
}

std::string tensor_text(const TensorView& view) {
    return std::string{name_of(view.dtype())} + shape_text(view.shape());
}

TensorView as_rows(const TensorView& view) {
    if (view.dimensions() > 0) return view;
    Layout layout{view};
    layout.dimensions = 1;
    layout.shape[0] = layout.strides[0] = 1;
    return layout.applied_to(view);
}

std::vector<int64_t> shape_with_rows(const TensorView& view, int64_t rows) {
    std::vector<int64_t> shape{rows};
    for (int axis = 1; axis < view.dimensions(); ++axis) shape.push_back(view.shape()[axis]);
    return shape;
}

TensorView dense_like(const TensorView& view, void* data, DLDevice device) {
    return {data, view.dtype(), view.shape(), {}, device};
}

TensorView repeated_like(const TensorView& view, const void* element, DLDevice device) {
    static constexpr Extents zeros{};
    return {element, view.dtype(), view.shape(), std::span{zeros.data(), view.shape().size()}, device};
}

bool same_elements(const TensorView& left, const TensorView& right) {
    if (left.data() != right.data() || !std::ranges::equal(left.shape(), right.shape())) return false;
    for (int axis = 0; axis < left.dimensions(); ++axis) {
        if (left.shape()[axis] > 1 && left.strides()[axis] != right.strides()[axis]) return false;
    }
    return true;
}

bool may_overlap(const TensorView& left, const TensorView& right) {
    if (left.elements() == 0 || right.elements() == 0) return false;
    const ByteRange one = range_of(left);
    const ByteRange other = range_of(right);
    return one.begin < other.end && other.begin < one.end;
}

bool repeats_elements(const TensorView& view) {
    if (view.contiguous()) return false;
    for (int axis = 0; axis < view.dimensions(); ++axis) {
        if (view.shape()[axis] > 1 && view.strides()[axis] == 0) return true;
    }
    const ByteRange range = range_of(view);
    return range.end - range.begin < view.bytes();
}

CopyPlan plan_copy(const TensorView& from, const TensorView& to, int64_t listed_rows) {
    const int64_t item = size_of(from.dtype());
    const auto addresses = reinterpret_cast<uintptr_t>(from.data()) | reinterpret_cast<uintptr_t>(to.data());
    CopyPlan plan;
    plan.from = from.data<char>();
    plan.to = to.data<char>();
    plan.word_bytes = 1 << __builtin_ctzll(addresses | item | 8);

    CopyPlan::Axis* end = plan.axes;
    if (listed_rows > 0) *end++ = {listed_rows, from.strides()[0] * item, to.strides()[0] * item};
    CopyPlan::Axis* const movable = end;
    for (int axis = listed_rows > 0 ? 1 : 0; axis < from.dimensions(); ++axis) {
        if (from.shape()[axis] > 1)
            *end++ = {from.shape()[axis], from.strides()[axis] * item, to.strides()[axis] * item};
    }
    if (item > plan.word_bytes) *end++ = {item / plan.word_bytes, plan.word_bytes, plan.word_bytes};

    // The destination's fastest axis goes last, and the source's, if it is another, just before it.
    std::sort(movable, end,
              [](const auto& left, const auto& right) { return std::abs(left.to_stride) > std::abs(right.to_stride); });
    end = merge_axes(movable, end);
    if (end - movable > 2) {
        auto* fastest = std::min_element(movable, end - 1, [](const auto& left, const auto& right) {
            return std::abs(left.from_stride) < std::abs(right.from_stride);
        });
        std::rotate(fastest, fastest + 1, end - 1);
    }

    plan.axis_count = static_cast<int>(end - plan.axes);
    plan.words = 1;
    for (const CopyPlan::Axis* axis = plan.axes; axis != end; ++axis) plan.words *= axis->length;
    return plan;
}

std::vector<int64_t> split_evenly(int64_t total, int parts) {
    std::vector<int64_t> lengths(parts, total / parts);
    std::fill_n(lengths.begin(), total % parts, total / parts + 1);
    return lengths;
}

}  // namespace lockstep::collectives
