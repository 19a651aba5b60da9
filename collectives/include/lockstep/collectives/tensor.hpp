#pragma once

#include <dlpack/dlpack.h>

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "lockstep/collectives/dtype.hpp"
#include "lockstep/collectives/error.hpp"

namespace lockstep::collectives {

[[nodiscard]] constexpr int64_t size_of(Dtype dtype) {
    constexpr std::array<uint8_t, 15> bytes{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
    return bytes[static_cast<size_t>(dtype)];
}
// NumPy's name.
[[nodiscard]] LOCKSTEP_COLLECTIVES_API std::string_view name_of(Dtype dtype);

template <typename T>
[[nodiscard]] constexpr Dtype dtype_of() {
    if constexpr (std::is_same_v<T, bool>) {
        return Dtype::boolean;
    } else if constexpr (std::is_integral_v<T>) {
        static_assert(sizeof(T) <= 8, "no dtype for this type");
        const int width = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
        return static_cast<Dtype>(static_cast<int>(std::is_signed_v<T> ? Dtype::int8 : Dtype::uint8) + width);
    } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
        return sizeof(T) == 4 ? Dtype::float32 : Dtype::float64;
    } else {
        static_assert(std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>,
                      "no dtype for this type");
        return sizeof(T) == 8 ? Dtype::complex64 : Dtype::complex128;
    }
}

inline constexpr DLDevice cpu{kDLCPU, 0};
[[nodiscard]] constexpr DLDevice cuda(int ordinal = 0) { return {kDLCUDA, ordinal}; }

// An argument that takes a braced list, a vector, an array or a span. Like a span, it owns nothing.
template <typename T>
struct List : std::span<const T> {
    using std::span<const T>::span;
    constexpr List() = default;
    constexpr List(std::span<const T> values) : std::span<const T>{values} {}
    constexpr List(std::initializer_list<T> values) : std::span<const T>{values.begin(), values.size()} {}
};

// Where a tensor's elements lie. It owns nothing. Strides count elements and may be negative; none means C order.
class LOCKSTEP_COLLECTIVES_API TensorView {
public:
    static constexpr int max_dimensions = 32;

    // No tensor: what a rank passes for an argument that counts only at the root.
    TensorView() : TensorView{nullptr, Dtype::uint8, {0}} { absent_ = true; }
    TensorView(void* data, Dtype dtype, List<int64_t> shape, List<int64_t> strides = {}, DLDevice device = cpu);
    // A view of constant data can only be an input.
    TensorView(const void* data, Dtype dtype, List<int64_t> shape, List<int64_t> strides = {}, DLDevice device = cpu);
    TensorView(std::nullptr_t, Dtype dtype, List<int64_t> shape, List<int64_t> strides = {}, DLDevice device = cpu)
        : TensorView{static_cast<void*>(nullptr), dtype, shape, strides, device} {}
    template <typename T>
    TensorView(T* data, List<int64_t> shape, List<int64_t> strides = {}, DLDevice device = cpu)
        : TensorView{data, dtype_of<std::remove_const_t<T>>(), shape, strides, device} {}
    template <typename T>
    TensorView(std::vector<T>& values) : TensorView{values.data(), {static_cast<int64_t>(values.size())}} {}
    template <typename T>
    TensorView(const std::vector<T>& values) : TensorView{values.data(), {static_cast<int64_t>(values.size())}} {}
    TensorView(const DLTensor& tensor);

    [[nodiscard]] void* data() const { return data_; }
    template <typename T>
    [[nodiscard]] T* data() const {
        return static_cast<T*>(data_);
    }
    [[nodiscard]] Dtype dtype() const { return dtype_; }
    [[nodiscard]] DLDevice device() const { return device_; }
    [[nodiscard]] int dimensions() const { return dimensions_; }
    [[nodiscard]] std::span<const int64_t> shape() const { return {shape_.data(), dimensions_}; }
    [[nodiscard]] std::span<const int64_t> strides() const { return {strides_.data(), dimensions_}; }
    [[nodiscard]] int64_t elements() const { return elements_; }
    [[nodiscard]] int64_t bytes() const { return elements_ * size_of(dtype_); }
    // The length of axis 0. A tensor with no dimensions counts as one row.
    [[nodiscard]] int64_t rows() const { return dimensions_ == 0 ? 1 : shape_[0]; }
    [[nodiscard]] bool absent() const { return absent_; }
    [[nodiscard]] bool read_only() const { return read_only_; }
    [[nodiscard]] bool on_gpu() const {
        return device_.device_type == kDLCUDA || device_.device_type == kDLCUDAManaged;
    }
    // In C order, with no gaps.
    [[nodiscard]] bool contiguous() const { return contiguous_; }

    // `count` positions of an axis, from `first` and `step` apart.
    [[nodiscard]] TensorView sliced(int axis, int64_t first, int64_t count, int64_t step = 1) const;
    // Axis i of the result is axis axes[i] of this view.
    [[nodiscard]] TensorView permuted(List<int> axes) const;
    // Its shape and strides point into this view.
    [[nodiscard]] DLTensor dlpack() const&;
    DLTensor dlpack() const&& = delete;

private:
    void* data_;
    int64_t elements_ = 1;
    DLDevice device_;
    Dtype dtype_;
    uint8_t dimensions_ = 0;
    bool contiguous_ = true;
    bool read_only_ = false;
    bool absent_ = false;
    std::array<int64_t, max_dimensions> shape_;
    std::array<int64_t, max_dimensions> strides_;
};

// A result. It keeps alive the memory that the library allocated for it, if any; copies share that memory.
class LOCKSTEP_COLLECTIVES_API Tensor : public TensorView {
public:
    Tensor() = default;
    explicit Tensor(const TensorView& view, std::shared_ptr<void> owner = nullptr)
        : TensorView{view}, owner_{std::move(owner)} {}

    // In C order and not initialised.
    [[nodiscard]] static Tensor allocate(Dtype dtype, List<int64_t> shape, DLDevice device = cpu);

private:
    std::shared_ptr<void> owner_;
};

// Blocks from every rank, joined along axis 0 in rank order.
struct Joined : Tensor {
    std::vector<int64_t> lengths;  // the rows that came from each rank
};

// Where a result goes whose length the call works out: by default into new memory on the input's device.
struct Output {
    // Returns memory for the view it is shown, which is contiguous and has no data yet.
    using Allocator = std::function<void*(const TensorView& wanted)>;

    Output() = default;
    Output(const TensorView& view) : into{view} {}
    explicit Output(Allocator allocator) : allocate{std::move(allocator)} {}

    TensorView into;
    Allocator allocate;
};

// Copies between two views of one shape and dtype, on any devices, and waits for it. `stream` is a cudaStream_t.
LOCKSTEP_COLLECTIVES_API void copy(const TensorView& from, const TensorView& to, void* stream = nullptr);

}  // namespace lockstep::collectives
