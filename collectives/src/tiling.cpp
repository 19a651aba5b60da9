#include "tiling.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "digest.hpp"

namespace lockstep::collectives {
namespace {

// Shorter runs of memory than this waste cache lines and defeat the prefetcher.
constexpr int64_t useful_run = 64;
// The side of the host's transposition tile.
constexpr int64_t tile_side = 16;

using AxisOrder = std::array<int, TensorView::max_dimensions>;

int64_t divide_up(int64_t dividend, int64_t divisor) { return (dividend + divisor - 1) / divisor; }

// The axes from the slowest to the fastest. Those of length 1 come first, since their strides mean nothing.
AxisOrder memory_order(const TensorView& view) {
    const auto step = [&](int axis) { return view.shape()[axis] > 1 ? std::abs(view.strides()[axis]) : INT64_MAX; };
    AxisOrder order;
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.begin() + view.dimensions(),
              [&](int left, int right) { return step(left) != step(right) ? step(left) > step(right) : left < right; });
    return order;
}

bool runs_backwards(const TensorView& view, int axis) { return view.shape()[axis] > 1 && view.strides()[axis] < 0; }

int64_t layout_digest(const TensorView& view) {
    const AxisOrder order = memory_order(view);
    Digest digest;
    for (int position = 0; position < view.dimensions(); ++position) {
        digest.add(2 * order[position] + (runs_backwards(view, order[position]) ? 1 : 0));
    }
    return digest.value();
}

int64_t host_digest() {
    char name[256] = {};
    gethostname(name, sizeof name - 1);
    Digest digest;
    digest.add_text(name);
    return digest.value();
}

// In integers, because all ranks must get the same.
int64_t integer_root(int64_t value, int degree) {
    if (degree == 1) return value;
    const auto fits = [&](int64_t root) {
        int64_t rest = value;
        for (int factor = 0; factor < degree; ++factor) rest /= root;
        return rest >= 1;
    };
    int64_t root = 1;
    for (int64_t bit = 1 << 16; bit > 0; bit /= 2) root += fits(root + bit) ? bit : 0;
    return root;
}

// At most `limit`, and such that the last piece is not much shorter than the others.
int64_t piece_length(int64_t length, int64_t limit) {
    if (length <= limit) return std::max<int64_t>(length, 1);
    const int64_t granule = limit >= 4 * tile_side ? tile_side : 1;
    const int64_t pieces = divide_up(length, limit / granule * granule);
    return divide_up(divide_up(length, pieces), granule) * granule;
}

}  // namespace

Tiling::Tiling(std::span<const int64_t> shape, int64_t most_elements, AxisSet fast_axes) {
    const int dimensions = static_cast<int>(shape.size());
    const auto is_fast = [&](int axis) { return (fast_axes >> axis & 1) != 0; };
    // Short fast axes choose first and leave their unused share to the others. The slow ones follow, innermost first.
    AxisOrder order;
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.begin() + dimensions, [&](int left, int right) {
        if (is_fast(left) != is_fast(right)) return is_fast(left);
        return is_fast(left) && shape[left] != shape[right] ? shape[left] < shape[right] : left > right;
    });
    int fast_left = __builtin_popcount(fast_axes);
    for (int position = 0; position < dimensions; ++position) {
        const int axis = order[position];
        const int64_t room = std::max<int64_t>(most_elements / box_elements_, 1);
        box_shape_[axis] = piece_length(shape[axis], is_fast(axis) ? integer_root(room, fast_left--) : room);
        box_elements_ *= box_shape_[axis];
        count_ *= divide_up(shape[axis], box_shape_[axis]);
    }
}

TensorView Tiling::box(const TensorView& whole, int64_t index) const {
    Layout layout{whole};
    for (int axis = whole.dimensions() - 1; axis >= 0; --axis) {
        const int64_t pieces = divide_up(layout.shape[axis], box_shape_[axis]);
        const int64_t first = index % pieces * box_shape_[axis];
        index /= pieces;
        layout.offset += first * layout.strides[axis];
        layout.shape[axis] = std::min(box_shape_[axis], layout.shape[axis] - first);
    }
    return layout.applied_to(whole);
}

AxisSet fast_axes_of(const TensorView& view) {
    const AxisOrder order = memory_order(view);
    AxisSet axes = 0;
    int64_t run = 1;
    for (int position = view.dimensions() - 1; position >= 0 && run < useful_run; --position) {
        const int axis = order[position];
        if (view.shape()[axis] <= 1 || view.strides()[axis] == 0) continue;
        axes |= AxisSet{1} << axis;
        run *= view.shape()[axis];
    }
    return axes;
}

Survey survey(Transport& transport, int dimensions, const TensorView& input, const TensorView& output, int64_t task) {
    static const int64_t this_host = host_digest();
    // One maximum over the ranks answers every question.
    struct {
        int64_t task;
        int64_t task_complement;
        int64_t layout = INT64_MIN;
        int64_t layout_complement = INT64_MIN;
        int64_t host = this_host;
        int64_t host_complement = ~this_host;
        int64_t gpu = 0;
        Extents fast{};
    } most{task, ~task};
    for (const TensorView* view : {&input, &output}) {
        if (view->elements() == 0) continue;
        most.layout = std::max(most.layout, layout_digest(*view));
        most.layout_complement = std::max(most.layout_complement, ~layout_digest(*view));
        if (view->on_gpu()) most.gpu = 1;
        const AxisSet fast_axes = fast_axes_of(*view);
        for (int axis = 0; axis < dimensions; ++axis) most.fast[axis] |= fast_axes >> axis & 1;
    }
    transport.all_reduce(&most, {sizeof most / sizeof(int64_t), Dtype::int64, ReduceOp::max});

    Survey result{.laid_out_alike = most.layout == ~most.layout_complement,
                  .any_gpu = most.gpu != 0,
                  .one_node = most.host == ~most.host_complement,
                  .same_task = most.task == ~most.task_complement};
    for (int axis = 0; axis < dimensions; ++axis) result.fast_axes |= static_cast<AxisSet>(most.fast[axis]) << axis;
    return result;
}

TensorView in_memory_order_of(const TensorView& model, const TensorView& view) {
    if (view.absent()) return view;
    const AxisOrder order = memory_order(model);
    Layout layout{view};
    for (int position = 0; position < view.dimensions(); ++position) {
        const int axis = order[position];
        layout.shape[position] = view.shape()[axis];
        layout.strides[position] = view.strides()[axis];
        if (runs_backwards(model, axis)) {
            layout.offset += (view.shape()[axis] - 1) * view.strides()[axis];
            layout.strides[position] = -view.strides()[axis];
        }
    }
    return layout.applied_to(view);
}

int64_t chunk_bytes_for(const Options& options, const Survey& ranks) {
    constexpr int64_t mebibyte = 1 << 20;
    // Between one element of any dtype and what an int can count.
    if (options.chunk_bytes > 0) return std::clamp<int64_t>(options.chunk_bytes, 16, 1024 * mebibyte);
    return ranks.any_gpu || !ranks.one_node ? 4 * mebibyte : mebibyte;
}

}  // namespace lockstep::collectives
