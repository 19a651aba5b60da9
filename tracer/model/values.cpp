#include "model/values.hpp"

#include <algorithm>

#include "model/text.hpp"

namespace lockstep {

Number ArrayValues::number(int64_t position) const {
    const auto [dtype, offset] = layout_.element(position);
    return load_number(dtype, &packed_[offset]);
}

std::string ArrayValues::text(int64_t position) const {
    const auto [dtype, offset] = layout_.element(position);
    return element_text(dtype, &packed_[offset]);
}

std::optional<BadElements> find_non_finite(const ArrayValues& values) {
    BadElements found;
    Finiteness worst = Finiteness::finite;
    int64_t position = 0;
    values.layout().for_each_run([&](int64_t offset, Dtype dtype, int64_t elements) {
        for (int64_t next = 0; next < elements && is_inexact(dtype); ++next) {
            const Finiteness own = finiteness_of(dtype, &values.packed()[offset + next * info(dtype).bytes]);
            found.count += own != Finiteness::finite ? 1 : 0;
            if (own > worst) found.first = position + next;
            worst = std::max(worst, own);
        }
        position += elements;
    });
    return found.count > 0 ? std::optional{found} : std::nullopt;
}

std::optional<BadElements> find_differences(const ArrayValues& values, std::span<const std::byte> other) {
    BadElements found;
    int64_t position = 0;
    values.layout().for_each_run([&](int64_t offset, Dtype dtype, int64_t elements) {
        const int size = info(dtype).bytes;
        const int64_t shared = std::min(elements, (std::ssize(other) - offset) / size);
        for (int64_t next = 0; next < shared; ++next, offset += size) {
            if (!same_element(dtype, &values.packed()[offset], &other[offset]) && found.count++ == 0)
                found.first = position + next;
        }
        position += elements;
    });
    return found.count > 0 ? std::optional{found} : std::nullopt;
}

std::string array_text(const ArrayLayout& layout) {
    return std::string{info(layout.dtype()).name} + shape_text(layout.shape());
}

std::string element_name(const ArrayLayout& layout, int64_t position) {
    std::string name = "element " + shape_text(layout.index_of(position)) + " of " + array_text(layout);
    const auto [dtype, packed_offset] = layout.element(position);
    const int64_t offset = layout.memory_offset(position);
    if (layout.indexes_memory() || layout.dtype() == Dtype::mixed || offset == packed_offset) return name;
    const int size = info(dtype).bytes;
    if (offset % size != 0) return name + " (at byte " + std::to_string(offset) + " of the buffer)";
    return name + " (at offset " + std::to_string(offset / size) + " of the buffer)";
}

std::string difference_text(const ArrayValues& values, std::span<const std::byte> other) {
    const std::optional<BadElements> found = find_differences(values, other);
    if (!found) return "";
    const auto [dtype, offset] = values.layout().element(found->first);
    const std::string name = element_name(values.layout(), found->first);
    return (found->count == 1 ? "only " + name + " differs"
                              : std::to_string(found->count) + " elements differ, first " + name) +
           ": " + values.text(found->first) + " against " + element_text(dtype, &other[offset]);
}

}  // namespace lockstep
