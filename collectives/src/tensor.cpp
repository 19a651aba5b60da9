#include "lockstep/collectives/tensor.hpp"

#include <string>

#include "arguments.hpp"
#include "memory.hpp"
#include "views.hpp"

namespace lockstep::collectives {
namespace {

struct DtypeInfo {
    std::string_view name;
    uint8_t dlpack_code;
};

// kDLBool, which DLPack has had only since 0.8.
constexpr uint8_t dlpack_bool = 6;

constexpr DtypeInfo dtype_table[] = {
    {"bool", dlpack_bool}, {"int8", kDLInt},          {"int16", kDLInt},          {"int32", kDLInt},
    {"int64", kDLInt},     {"uint8", kDLUInt},        {"uint16", kDLUInt},        {"uint32", kDLUInt},
    {"uint64", kDLUInt},   {"float16", kDLFloat},     {"bfloat16", kDLBfloat},    {"float32", kDLFloat},
    {"float64", kDLFloat}, {"complex64", kDLComplex}, {"complex128", kDLComplex},
};
static_assert(std::size(dtype_table) == static_cast<size_t>(Dtype::complex128) + 1, "every Dtype needs a row");

List<int64_t> dlpack_list(const int64_t* values, int dimensions) {
    if (dimensions < 0) reject("a DLTensor has " + std::to_string(dimensions) + " dimensions");
    return std::span{values, values ? static_cast<size_t>(dimensions) : 0};
}

}  // namespace

std::string_view name_of(Dtype dtype) { return dtype_table[static_cast<size_t>(dtype)].name; }

Dtype dtype_from_dlpack(DLDataType type) {
    for (size_t row = 0; row < std::size(dtype_table); ++row) {
        const auto dtype = static_cast<Dtype>(row);
        if (dtype_table[row].dlpack_code == type.code && size_of(dtype) * 8 == type.bits && type.lanes == 1)
            return dtype;
    }
    throw Error{ErrorKind::unsupported, "there is no dtype for DLPack type code " + std::to_string(type.code) +
                                            " with " + std::to_string(type.bits) + " bits and " +
                                            std::to_string(type.lanes) + " lanes"};
}

TensorView::TensorView(void* data, Dtype dtype, List<int64_t> shape, List<int64_t> strides, DLDevice device)
    : data_{data}, device_{device}, dtype_{dtype}, dimensions_{static_cast<uint8_t>(shape.size())} {
    if (shape.size() > max_dimensions) reject("a tensor has more than 32 dimensions");
    if (!strides.empty() && strides.size() != shape.size()) reject("a tensor's shape and strides differ in length");
    for (size_t axis = shape.size(); axis-- > 0;) {
        shape_[axis] = shape[axis];
        strides_[axis] = strides.empty() ? elements_ : strides[axis];
        if (shape[axis] != 1 && strides_[axis] != elements_) contiguous_ = false;
        if (shape[axis] < 0 || __builtin_mul_overflow(elements_, shape[axis], &elements_) ||
            elements_ > INT64_MAX / 16) {
            reject("no tensor can have the shape " + shape_text(shape));
        }
    }
    if (elements_ == 0) contiguous_ = true;
}

TensorView::TensorView(const void* data, Dtype dtype, List<int64_t> shape, List<int64_t> strides, DLDevice device)
    : TensorView{const_cast<void*>(data), dtype, shape, strides, device} {
    read_only_ = true;
}

TensorView::TensorView(const DLTensor& tensor)
    : TensorView{static_cast<void*>(static_cast<char*>(tensor.data) + tensor.byte_offset),
                 dtype_from_dlpack(tensor.dtype), dlpack_list(tensor.shape, tensor.ndim),
                 dlpack_list(tensor.strides, tensor.ndim), tensor.device} {
    if (dimensions_ != tensor.ndim) reject("a DLTensor has dimensions but no shape");
}

TensorView TensorView::sliced(int axis, int64_t first, int64_t count, int64_t step) const {
    if (axis < 0 || axis >= dimensions_) reject(tensor_text(*this) + " has no axis " + std::to_string(axis));
    const auto inside = [&](__int128_t position) { return position >= 0 && position < shape_[axis]; };
    if (count < 0 || (count > 0 && !(inside(first) && inside(first + __int128_t{count - 1} * step)))) {
        throw Error{ErrorKind::index_out_of_range,
                    "a slice leaves axis " + std::to_string(axis) + " of " + tensor_text(*this)};
    }
    Layout layout{*this};
    if (count > 0) layout.offset = first * strides_[axis];
    layout.shape[axis] = count;
    layout.strides[axis] *= step;
    return layout.applied_to(*this);
}

TensorView TensorView::permuted(List<int> axes) const {
    Layout layout{*this};
    uint64_t seen = 0;
    for (size_t position = 0; position < axes.size() && position < dimensions_; ++position) {
        const int axis = axes[position];
        if (axis < 0 || axis >= dimensions_) break;
        seen |= uint64_t{1} << axis;
        layout.shape[position] = shape_[axis];
        layout.strides[position] = strides_[axis];
    }
    if (axes.size() != dimensions_ || seen + 1 != uint64_t{1} << dimensions_) {
        reject("a permutation must name each axis of " + tensor_text(*this) + " once");
    }
    return layout.applied_to(*this);
}

DLTensor TensorView::dlpack() const& {
    return {
        .data = data_,
        .device = device_,
        .ndim = dimensions_,
        .dtype = {dtype_table[static_cast<size_t>(dtype_)].dlpack_code, static_cast<uint8_t>(size_of(dtype_) * 8), 1},
        .shape = const_cast<int64_t*>(shape_.data()),
        .strides = const_cast<int64_t*>(strides_.data()),
        .byte_offset = 0};
}

Tensor Tensor::allocate(Dtype dtype, List<int64_t> shape, DLDevice device) {
    const TensorView wanted{nullptr, dtype, shape, {}, device};
    std::shared_ptr<void> memory =
        allocate_bytes(wanted.on_gpu() ? Memory::gpu : Memory::host, device.device_id, wanted.bytes());
    const TensorView view{memory.get(), dtype, shape, {}, wanted.on_gpu() ? cuda(device.device_id) : cpu};
    return Tensor{view, std::move(memory)};
}

}  // namespace lockstep::collectives
