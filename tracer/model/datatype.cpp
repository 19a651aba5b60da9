#include "model/datatype.hpp"

#include <algorithm>
#include <array>

#include "model/error.hpp"
#include "model/hash.hpp"

namespace lockstep {
namespace {

int64_t checked_sum(int64_t left, int64_t right) {
    if (__builtin_add_overflow(left, right, &left)) throw Error{"a datatype spans more than 2^63 bytes"};
    return left;
}

int64_t checked_product(int64_t left, int64_t right) {
    if (__builtin_mul_overflow(left, right, &left)) throw Error{"a datatype spans more than 2^63 bytes"};
    return left;
}

bool well_formed(const Datatype& type) {
    const auto negative = [](int64_t value) { return value < 0; };
    if (type.count < 0 || std::ranges::any_of(type.lengths, negative)) return false;
    if (std::ranges::count(type.children, nullptr) > 0) return false;
    const size_t blocks = type.lengths.size();
    switch (type.combiner) {
        case Combiner::basic: return type.children.empty() && static_cast<size_t>(type.dtype) < dtype_count;
        case Combiner::pair: return blocks == 2 && type.children.size() == 2 && type.displacements.size() == 2;
        case Combiner::structure: return type.children.size() == blocks && type.displacements.size() == blocks;
        case Combiner::duplicate:
        case Combiner::contiguous:
        case Combiner::opaque: return type.children.size() == 1;
        case Combiner::vector: return type.children.size() == 1 && blocks == 1;
        case Combiner::indexed: return type.children.size() == 1 && type.displacements.size() == blocks;
        case Combiner::subarray:
            if (type.children.size() != 1 || type.sizes.size() != blocks || type.starts.size() != blocks) return false;
            for (size_t axis = 0; axis < blocks; ++axis) {
                if (type.starts[axis] < 0 || checked_sum(type.starts[axis], type.lengths[axis]) > type.sizes[axis]) {
                    return false;
                }
            }
            return blocks > 0;
    }
    return false;
}

// The hull of everything placed so far.
class Hull {
public:
    void cover(Bounds item, int64_t offset) {
        const int64_t from = checked_sum(offset, item.lower);
        const int64_t to = checked_sum(from, item.extent);
        lower_ = std::min({lower_.value_or(from), from, to});
        upper_ = std::max({upper_.value_or(to), from, to});
    }
    [[nodiscard]] Bounds bounds() const {
        if (!lower_ || !upper_) return {};
        return {*lower_, checked_sum(*upper_, checked_product(*lower_, -1))};
    }

private:
    std::optional<int64_t> lower_;
    std::optional<int64_t> upper_;
};

// A subarray's axes from the slowest to the fastest, with the bytes that a step along each takes.
struct Axis {
    int64_t start, length, step;
};

std::vector<Axis> axes_of(const Datatype& type) {
    const size_t rank = type.sizes.size();
    std::vector<Axis> axes(rank);
    int64_t step = type.children[0]->bounds.extent;
    for (size_t fast = 0; fast < rank; ++fast) {
        const size_t axis = type.fortran_order ? fast : rank - 1 - fast;
        axes[rank - 1 - fast] = {type.starts[axis], type.lengths[axis], step};
        step = checked_product(step, type.sizes[axis]);
    }
    return axes;
}

const Datatype& child_of_block(const Datatype& type, size_t block) {
    return *type.children[type.combiner == Combiner::indexed ? 0 : block];
}

void measure(Datatype& type) {
    Hull hull;
    Hull true_hull;
    const auto place = [&](const Datatype& child, int64_t offset, int64_t length) {
        if (length == 0) return;
        for (const int64_t at : {offset, checked_sum(offset, checked_product(length - 1, child.bounds.extent))}) {
            hull.cover(child.bounds, at);
            if (child.signature.bytes > 0) true_hull.cover(child.true_bounds, at);
        }
    };
    type.signature = {};
    switch (type.combiner) {
        case Combiner::basic:
            type.signature = Signature::of(type.dtype);
            type.bounds = type.true_bounds = {0, type.signature.bytes};
            return;
        case Combiner::duplicate: type.count = 1; [[fallthrough]];
        case Combiner::contiguous:
        case Combiner::opaque:
            type.signature = type.children[0]->signature.times(type.count);
            place(*type.children[0], 0, type.count);
            break;
        case Combiner::vector:
            type.signature = type.children[0]->signature.times(type.lengths[0]).times(type.count);
            if (type.count == 0) break;
            place(*type.children[0], 0, type.lengths[0]);
            place(*type.children[0], checked_product(type.count - 1, type.stride), type.lengths[0]);
            break;
        case Combiner::pair:
        case Combiner::indexed:
        case Combiner::structure:
            for (size_t block = 0; block < type.lengths.size(); ++block) {
                const Datatype& child = child_of_block(type, block);
                type.signature = type.signature.followed_by(child.signature.times(type.lengths[block]));
                place(child, type.displacements[block], type.lengths[block]);
            }
            break;
        case Combiner::subarray: {
            type.signature = type.children[0]->signature;
            int64_t first = 0;
            int64_t last = 0;
            const std::vector<Axis> axes = axes_of(type);
            for (const Axis& axis : axes) {
                type.signature = type.signature.times(axis.length);
                first += axis.start * axis.step;
                last += (axis.start + axis.length - 1) * axis.step;
            }
            if (type.signature.elements > 0) {
                place(*type.children[0], first, 1);
                place(*type.children[0], last, 1);
            }
            hull = {};
            hull.cover({0, axes[0].step * (type.fortran_order ? type.sizes.back() : type.sizes[0])}, 0);
            break;
        }
    }
    type.bounds = hull.bounds();
    type.true_bounds = true_hull.bounds();
}

bool is_dense(const Datatype& type) {
    if (type.combiner == Combiner::basic) return true;
    const Bounds packed{0, type.signature.bytes};
    if (type.bounds != packed || type.true_bounds != packed || type.signature.dtype == Dtype::mixed) return false;
    const auto dense = [](const DatatypePtr& child) { return child->dense; };
    return type.combiner != Combiner::opaque && std::ranges::all_of(type.children, dense) && type.stride >= 0 &&
           std::ranges::is_sorted(type.displacements);
}

uint64_t identity_of(const Datatype& type) {
    uint64_t state = hash_of(type.combiner, type.dtype, type.fortran_order, type.count, type.stride, type.bounds.lower,
                             type.bounds.extent);
    for (const auto* list : {&type.lengths, &type.displacements, &type.sizes, &type.starts}) {
        for (const int64_t value : *list) state = hash_of(state, value);
    }
    for (const DatatypePtr& child : type.children) state = hash_of(state, child->identity);
    return state;
}

void visit_subarray(const Datatype& element, const std::vector<Axis>& axes, size_t depth, const RunVisitor& visit,
                    int64_t offset) {
    const Axis& axis = axes[depth];
    offset += axis.start * axis.step;
    if (depth + 1 == axes.size()) return for_each_run(element, axis.length, visit, offset);
    for (int64_t index = 0; index < axis.length; ++index) {
        visit_subarray(element, axes, depth + 1, visit, offset + index * axis.step);
    }
}

void visit_item(const Datatype& type, const RunVisitor& visit, int64_t offset) {
    if (type.combiner == Combiner::subarray) {
        visit_subarray(*type.children[0], axes_of(type), 0, visit, offset);
    } else if (type.combiner == Combiner::vector) {
        for (int64_t block = 0; block < type.count; ++block) {
            for_each_run(*type.children[0], type.lengths[0], visit, offset + block * type.stride);
        }
    } else if (type.displacements.empty()) {
        for_each_run(*type.children[0], type.count, visit, offset);
    } else {
        for (size_t block = 0; block < type.lengths.size(); ++block) {
            for_each_run(child_of_block(type, block), type.lengths[block], visit, offset + type.displacements[block]);
        }
    }
}

}  // namespace

DatatypePtr basic_datatype(Dtype dtype) {
    // Never destroyed: a job may make collective calls from its own exit handlers.
    static const auto& types = *[] {
        auto* all = new std::array<DatatypePtr, dtype_count>;
        for (size_t row = 0; row < dtype_count; ++row) (*all)[row] = make_datatype({.dtype = static_cast<Dtype>(row)});
        return all;
    }();
    return types.at(static_cast<size_t>(dtype));
}

DatatypePtr make_datatype(Datatype description, std::optional<Bounds> bounds) {
    if (!well_formed(description)) throw Error{"a datatype's description contradicts itself"};
    measure(description);
    if (bounds) description.bounds = *bounds;
    // Once more through the hull, which refuses bounds that overflow.
    Hull{}.cover(description.bounds, 0);
    if (description.combiner == Combiner::opaque) description.true_bounds = description.bounds;
    if (!description.children.empty()) {
        const bool empty = description.signature.elements == 0;
        description.dtype = empty ? description.children[0]->dtype : description.signature.dtype;
    }
    description.dense = is_dense(description);
    description.padded = description.dtype == Dtype::float128 || description.dtype == Dtype::complex256 ||
                         std::ranges::any_of(description.children, &Datatype::padded);
    description.layout_known =
        description.combiner != Combiner::opaque &&
        std::ranges::all_of(description.children, [](const DatatypePtr& child) { return child->layout_known; });
    description.identity = identity_of(description);
    return std::make_shared<const Datatype>(std::move(description));
}

std::vector<int64_t> shape_of(const Datatype& type, int64_t count) {
    if (type.combiner == Combiner::duplicate) return shape_of(*type.children[0], count);
    std::vector<int64_t> shape;
    if (type.combiner == Combiner::contiguous) shape = {type.count};
    if (type.combiner == Combiner::vector) shape = {type.count, type.lengths[0]};
    if (type.combiner == Combiner::subarray) shape = type.lengths;
    if (!shape.empty()) {
        const std::vector<int64_t> inner = shape_of(*type.children[0], 1);
        if (inner != std::vector<int64_t>{1}) shape.insert(shape.end(), inner.begin(), inner.end());
    }
    if (shape.empty() || count != 1) shape.insert(shape.begin(), count);
    return shape;
}

void for_each_run(const Datatype& type, int64_t count, const RunVisitor& visit, int64_t byte_offset) {
    if (count <= 0 || type.signature.elements == 0) return;
    if (type.dense) return visit(byte_offset, type.dtype, count * type.signature.elements);
    for (int64_t item = 0; item < count; ++item) visit_item(type, visit, byte_offset + item * type.bounds.extent);
}

}  // namespace lockstep
