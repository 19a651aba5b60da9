#include "model/array_layout.hpp"

#include <algorithm>
#include <numeric>

namespace lockstep {
namespace {

using Numbers = std::vector<int64_t>;

// No data or buffer is this large, and a few such numbers can be added.
constexpr int64_t too_large = int64_t{1} << 58;

// Counts come from faulty programs.
int64_t times(int64_t left, int64_t right) {
    return __builtin_mul_overflow(left, right, &left) ? too_large : std::clamp(left, -too_large, too_large);
}

Numbers c_strides(const Numbers& shape) {
    Numbers strides(shape.size(), 1);
    for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = times(strides[axis], shape[axis]);
    return strides;
}

// The elements that an array reaches, from its first.
Bounds span_of(const Numbers& shape, const Numbers& strides) {
    Bounds span{0, 1};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        const int64_t reach = times(shape[axis] - 1, strides[axis]);
        span = {std::max(span.lower + std::min<int64_t>(reach, 0), -too_large),
                std::min(span.extent + std::abs(reach), too_large)};
    }
    return span;
}

// Adds the axes of one item, with their strides in packed data. Returns the type of the last axis, which has no shape.
DatatypePtr add_axes(const DatatypePtr& type, Numbers& shape, Numbers& strides) {
    const auto add = [&](int64_t length, int64_t stride) {
        shape.push_back(length);
        strides.push_back(stride);
    };
    const int64_t inner = type->children.empty() ? 1 : type->children[0]->signature.elements;
    if (type->combiner == Combiner::contiguous) {
        add(type->count, inner);
    } else if (type->combiner == Combiner::vector) {
        add(type->count, inner * type->lengths[0]);
        add(type->lengths[0], inner);
    } else if (type->combiner == Combiner::subarray) {
        int64_t before = 1;
        for (const int64_t length : type->lengths) {
            add(length, type->fortran_order ? inner * before : type->signature.elements / (before * length));
            before *= length;
        }
    } else if (type->combiner != Combiner::duplicate) {
        if (type->signature.elements > 1) add(type->signature.elements, 1);
        return type;
    }
    return add_axes(type->children[0], shape, strides);
}

// Some items of a datatype's child, within one item of that datatype.
struct Piece {
    const Datatype* type = nullptr;
    int64_t first_element = 0;
    int64_t packed_offset = 0;
    int64_t memory_offset = 0;
};

Piece piece_with(const Datatype& type, int64_t element) {
    const Datatype& child = *type.children[0];
    const auto from_item = [&](int64_t item, int64_t memory_offset) {
        return Piece{&child, item * child.signature.elements, item * child.signature.bytes, memory_offset};
    };
    if (type.combiner == Combiner::vector) {
        const int64_t block = element / child.signature.elements / type.lengths[0];
        return from_item(block * type.lengths[0], block * type.stride);
    }
    if (type.combiner == Combiner::subarray) {
        int64_t offset = 0;
        int64_t step = child.bounds.extent;
        int64_t rest = element / child.signature.elements;
        for (size_t fast = 0; fast < type.sizes.size(); ++fast) {
            const size_t axis = type.fortran_order ? fast : type.sizes.size() - 1 - fast;
            offset += (type.starts[axis] + rest % type.lengths[axis]) * step;
            rest /= type.lengths[axis];
            step *= type.sizes[axis];
        }
        return from_item(element / child.signature.elements, offset);
    }
    Piece piece{&child};
    for (size_t block = 0; block < type.displacements.size(); ++block) {
        piece.type = type.children[type.combiner == Combiner::indexed ? 0 : block].get();
        piece.memory_offset = type.displacements[block];
        const Signature& item = piece.type->signature;
        if (element < piece.first_element + item.elements * type.lengths[block]) break;
        piece.first_element += item.elements * type.lengths[block];
        piece.packed_offset += item.bytes * type.lengths[block];
    }
    return piece;
}

// Joins runs that follow each other in packed data.
class RunJoiner {
public:
    explicit RunJoiner(const RunVisitor& visit) : visit_{visit} {}

    void add(const Datatype& type, int64_t count) {
        if (type.dtype != Dtype::mixed) return add(type.dtype, count * type.signature.elements);
        for_each_run(type, count, [this](int64_t, Dtype dtype, int64_t elements) { add(dtype, elements); });
    }
    void finish() {
        if (elements_ > 0) visit_(offset_, dtype_, elements_);
        offset_ += elements_ * info(dtype_).bytes;
        elements_ = 0;
    }

private:
    void add(Dtype dtype, int64_t elements) {
        if (dtype != dtype_) finish();
        dtype_ = dtype;
        elements_ += elements;
    }

    const RunVisitor& visit_;
    Dtype dtype_ = Dtype::unknown;
    int64_t offset_ = 0;
    int64_t elements_ = 0;
};

}  // namespace

ArrayLayout::ArrayLayout(const Buffer& buffer, PeerShares shares) : buffer_{buffer}, shares_{shares} {
    if (!find_stretches()) {
        stretches_.clear();
        elements_ = bytes_ = 0;
        dtype_ = buffer.dtype();
        if (buffer.tensor && buffer.tensor->elements() == 0) shape_ = buffer.tensor->shape;
        return;
    }
    dtype_ = sent_dtype_;
    take_shape_of_datatype();
    if (buffer.tensor) take_shape_of_tensor();
    axes_by_stride_.resize(shape_.size());
    std::iota(axes_by_stride_.begin(), axes_by_stride_.end(), 0);
    std::ranges::stable_sort(axes_by_stride_, std::greater{}, [&](size_t axis) { return std::abs(strides_[axis]); });
}

bool ArrayLayout::find_stretches() {
    std::vector<BlockRun> runs{{.peers = std::max(shares_.blocks, 1), .first = {buffer_.count}}};
    if (buffer_.blocks) runs.assign(buffer_.blocks->runs().begin(), buffer_.blocks->runs().end());
    int64_t adjoining = 0;
    for (const BlockRun& run : runs) {
        const DatatypePtr& type = run.first.type ? run.first.type : buffer_.type;
        if (run.first.count == 0) continue;
        if (run.first.count < 0 || !type || !type->layout_known) return false;
        if (type->signature.elements == 0) continue;
        Stretch stretch{type, run.first.count, run.peers, adjoining, times(run.first.count, type->bounds.extent)};
        if (buffer_.blocks && !shares_.adjoin) {
            const int64_t unit = buffer_.type ? type->bounds.extent : 1;
            stretch.offset = times(run.first.displacement, unit);
            stretch.step = times(run.displacement_step, unit);
        }
        const int64_t items = times(stretch.count, stretch.blocks);
        elements_ += times(items, type->signature.elements);
        bytes_ += times(items, type->signature.bytes);
        adjoining += times(items, type->bounds.extent);
        if (std::max({bytes_, std::abs(adjoining), std::abs(times(stretch.blocks, stretch.step)),
                      type->true_bounds.extent, std::abs(times(type->true_bounds.lower, 1))}) >= too_large)
            return false;
        sent_dtype_ = stretches_.empty() || sent_dtype_ == type->dtype ? type->dtype : Dtype::mixed;
        stretches_.push_back(std::move(stretch));
    }
    return elements_ > 0;
}

void ArrayLayout::take_shape_of_datatype() {
    shape_ = {elements_};
    const DatatypePtr& type = stretches_.front().type;
    const auto has_that_type = [&](const Stretch& each) { return each.type->identity == type->identity; };
    if (!std::ranges::all_of(stretches_, has_that_type)) return;
    shape_.clear();
    strides_.clear();
    record_ = add_axes(type, shape_, strides_);
    const auto add_first_axis = [&](int64_t length, int64_t stride) {
        shape_.insert(shape_.begin(), length);
        strides_.insert(strides_.begin(), stride);
    };
    const int64_t blocks = buffer_.blocks ? 0 : shares_.blocks;
    const int64_t items = elements_ / type->signature.elements / std::max<int64_t>(blocks, 1);
    // One struct is still an array of structs, so that its shape does not depend on how many there are.
    const bool only_fields = shape_.size() == (dtype_ == Dtype::mixed ? 1U : 0U);
    if (items != 1 || (only_fields && blocks == 0)) add_first_axis(items, type->signature.elements);
    if (blocks > 0) add_first_axis(blocks, elements_ / blocks);
    // Displacements may put the peers' blocks in another order.
    if (buffer_.blocks && type->dense) follow_memory(shape_, strides_);
}

void ArrayLayout::take_shape_of_tensor() {
    const Tensor& tensor = *buffer_.tensor;
    const bool is_strided = !tensor.strides.empty() && tensor.strides.size() == tensor.shape.size();
    if (tensor.elements() <= 0 || tensor.elements() >= too_large) return;
    if (dtype_ == Dtype::mixed) {
        if (!record_ || is_strided || buffer_.blocks || tensor.elements() != elements_ / shape_.back()) return;
        if (strides_ != c_strides(shape_)) return;
        shape_ = tensor.shape;
        shape_.push_back(record_->signature.elements);
        strides_ = c_strides(shape_);
        return;
    }
    const bool dense = std::ranges::all_of(stretches_, [](const Stretch& each) { return each.type->dense; });
    if (const int size = info(tensor.dtype).bytes; info(tensor.dtype).kind != NumberKind::none) {
        if (size != info(dtype_).bytes && (!dense || bytes_ % size != 0)) return;
        if (size != info(dtype_).bytes) {
            shape_ = {elements_ = bytes_ / size};
            strides_ = {1};
            strides_in_memory_ = false;
        }
        dtype_ = tensor.dtype;
    }
    // A library that follows the strides sends the elements in the order of their indexes.
    if (is_strided && (tensor.raw_memory || !dense)) {
        if (tensor.elements() == elements_) follow_memory(tensor.shape, tensor.strides);
        return;
    }
    Numbers shape = tensor.shape;
    const int64_t row = shape.empty() ? 1 : tensor.elements() / shape[0];
    if (elements_ % row != 0 || elements_ > tensor.elements()) return;
    if (!shape.empty()) shape[0] = elements_ / row;
    follow_memory(shape, c_strides(shape));
}

// Takes this shape, if the call moves just the memory that such an array reaches.
void ArrayLayout::follow_memory(const Numbers& shape, Numbers strides) {
    const Bounds span = span_of(shape, strides);
    const int size = info(dtype_).bytes;
    if (memory_span() != Bounds{span.lower * size, span.extent * size}) return;
    shape_ = shape;
    strides_ = std::move(strides);
    strides_in_memory_ = true;
}

Bounds ArrayLayout::memory_span() const {
    int64_t lower = 4 * too_large;
    int64_t upper = -lower;
    for (const Stretch& each : stretches_) {
        const Bounds starts = span_of({each.blocks, each.count}, {each.step, each.type->bounds.extent});
        lower = std::min(lower, each.offset + starts.lower + each.type->true_bounds.lower);
        upper = std::max(upper, each.offset + starts.upper() - 1 + each.type->true_bounds.upper());
    }
    return {lower, upper - lower};
}

ArrayLayout ArrayLayout::fitted_to(int64_t bytes) const {
    if (bytes == bytes_) return *this;
    Buffer buffer = buffer_;
    const int64_t item_bytes = buffer.type && buffer.type->layout_known ? buffer.type->signature.bytes : 0;
    if (item_bytes == 0 || bytes % item_bytes != 0) {
        // A message may end within an item.
        const bool is_row = item_bytes > 0 && dtype_ != Dtype::mixed && bytes % info(dtype_).bytes == 0;
        const Dtype dtype = is_row ? dtype_ : Dtype::byte;
        return ArrayLayout{{bytes / info(dtype).bytes, basic_datatype(dtype)}};
    }
    buffer.count = bytes / item_bytes;
    buffer.blocks = nullptr;
    return ArrayLayout{buffer};
}

int64_t ArrayLayout::position_of_sent(int64_t element) const {
    return dtype_ == sent_dtype_ ? element : times(element, info(sent_dtype_).bytes) / info(dtype_).bytes;
}

ArrayLayout::Place ArrayLayout::place_of(int64_t position) const {
    int64_t element = position * info(dtype_).bytes / info(sent_dtype_).bytes;
    Place place;
    for (const Stretch& stretch : stretches_) {
        const Signature& item = stretch.type->signature;
        const int64_t block = std::min(element / (stretch.count * item.elements), stretch.blocks);
        element -= block * stretch.count * item.elements;
        place.offset += block * stretch.count * item.bytes;
        if (block == stretch.blocks) continue;
        place.memory_offset = stretch.offset + block * stretch.step;
        for (const Datatype* type = stretch.type.get();;) {
            const int64_t items = element / type->signature.elements;
            element %= type->signature.elements;
            place.offset += items * type->signature.bytes;
            place.memory_offset += items * type->bounds.extent;
            place.dtype = type->dtype;
            if (type->children.empty()) return place;
            const Piece piece = piece_with(*type, element);
            element -= piece.first_element;
            place.offset += piece.packed_offset;
            place.memory_offset += piece.memory_offset;
            type = piece.type;
        }
    }
    return place;
}

ArrayLayout::Element ArrayLayout::element(int64_t position) const {
    if (dtype_ != Dtype::mixed) return {dtype_, position * info(dtype_).bytes};
    const Place place = place_of(position);
    return {place.dtype, place.offset};
}

int64_t ArrayLayout::memory_offset(int64_t position) const {
    // An element of the array may start within one of the datatype's.
    const Place place = place_of(position);
    return place.memory_offset + element(position).offset - place.offset;
}

void ArrayLayout::unravel(int64_t offset, Numbers& index) const {
    index.assign(shape_.size(), 0);
    for (size_t axis = 0; axis < shape_.size(); ++axis)
        offset -= std::min<int64_t>(strides_[axis], 0) * (shape_[axis] - 1);
    for (const size_t axis : axes_by_stride_) {
        if (shape_[axis] == 1 || strides_[axis] == 0) continue;
        const int64_t steps = std::clamp<int64_t>(offset / std::abs(strides_[axis]), 0, shape_[axis] - 1);
        offset -= steps * std::abs(strides_[axis]);
        index[axis] = strides_[axis] > 0 ? steps : shape_[axis] - 1 - steps;
    }
}

Numbers ArrayLayout::index_of(int64_t position) const {
    Numbers index;
    unravel(strides_in_memory_ ? memory_offset(position) / info(dtype_).bytes : position, index);
    return index;
}

void ArrayLayout::for_each_run(const RunVisitor& visit) const {
    if (dtype_ != Dtype::mixed && elements_ > 0) return visit(0, dtype_, elements_);
    RunJoiner joiner{visit};
    for (const Stretch& stretch : stretches_) joiner.add(*stretch.type, stretch.count * stretch.blocks);
    joiner.finish();
}

void ArrayLayout::for_each_field(const RunVisitor& visit) const {
    if (dtype_ != Dtype::mixed) return visit(0, dtype_, 1);
    if (!record_) return for_each_run(visit);
    RunJoiner joiner{visit};
    joiner.add(*record_, 1);
    joiner.finish();
}

std::vector<std::byte> ArrayLayout::in_index_order(std::span<const std::byte> packed) const {
    std::vector<std::byte> ordered{packed.begin(), packed.end()};
    const Numbers wanted = c_strides(shape_);
    const auto is_plain = [](const Stretch& each) {
        return each.type->dense && (each.blocks == 1 || each.step == each.count * each.type->bounds.extent);
    };
    const bool as_in_memory =
        std::ranges::all_of(stretches_, is_plain) && std::ranges::is_sorted(stretches_, {}, &Stretch::offset);
    if (elements_ == 0 || (strides_ == wanted && (!strides_in_memory_ || as_in_memory))) return ordered;

    // A struct moves as a whole.
    const int64_t fields = dtype_ == Dtype::mixed ? shape_.back() : 1;
    const int64_t size = bytes_ / (elements_ / fields);
    Numbers index;
    int64_t position = 0;
    const auto move_next = [&](int64_t offset) {
        unravel(offset, index);
        const int64_t place = std::inner_product(index.begin(), index.end(), wanted.begin(), int64_t{0});
        std::copy_n(&packed[position / fields * size], size, &ordered[place / fields * size]);
        position += fields;
    };
    if (!strides_in_memory_ || info(dtype_).bytes != info(sent_dtype_).bytes) {
        while (position < elements_) move_next(strides_in_memory_ ? memory_offset(position) / size : position);
        return ordered;
    }
    const RunVisitor move_run = [&](int64_t byte_offset, Dtype, int64_t elements) {
        for (int64_t next = 0; next < elements; ++next) move_next(byte_offset / size + next);
    };
    for (const Stretch& each : stretches_) {
        for (int64_t block = 0; block < each.blocks; ++block)
            lockstep::for_each_run(*each.type, each.count, move_run, each.offset + block * each.step);
    }
    return ordered;
}

}  // namespace lockstep
