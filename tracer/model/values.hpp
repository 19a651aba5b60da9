#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/array_layout.hpp"
#include "model/elements.hpp"

// Reading and searching packed data. analysis/recorded_values.hpp gets it from a trace.
namespace lockstep {

// A layout with its data, which must outlive this.
class ArrayValues {
public:
    // The layout is fitted to the data.
    ArrayValues(const ArrayLayout& layout, std::span<const std::byte> packed)
        : layout_{layout.fitted_to(std::ssize(packed))}, packed_{packed} {}

    [[nodiscard]] const ArrayLayout& layout() const { return layout_; }
    [[nodiscard]] std::span<const std::byte> packed() const { return packed_; }
    // These need a position below the layout's elements().
    [[nodiscard]] Number number(int64_t position) const;
    [[nodiscard]] std::string text(int64_t position) const;

private:
    ArrayLayout layout_;
    std::span<const std::byte> packed_;
};

// Some of an array's elements.
struct BadElements {
    int64_t first = 0;  // a position
    int64_t count = 0;  // 0 if they were not counted
};

// Counts the NaNs and the infinities. The first is a NaN if there is any, since an infinity may be meant.
[[nodiscard]] std::optional<BadElements> find_non_finite(const ArrayValues& values);
// Bit for bit, by the array's own elements. Only as many as both have are compared.
[[nodiscard]] std::optional<BadElements> find_differences(const ArrayValues& values, std::span<const std::byte> other);

// "float64[20, 100]"
[[nodiscard]] std::string array_text(const ArrayLayout& layout);
// "element [15, 0] of float64[20, 100]". Where gaps or displacements hide it, this adds the place in the buffer.
[[nodiscard]] std::string element_name(const ArrayLayout& layout, int64_t position);
// "3 elements differ, first element [15, 0] of float64[20, 100]: 1.5 against 2". Empty if none does.
[[nodiscard]] std::string difference_text(const ArrayValues& values, std::span<const std::byte> other);

}  // namespace lockstep
