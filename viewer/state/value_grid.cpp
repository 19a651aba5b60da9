#include "viewer/state/value_grid.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lockstep::viewer {
namespace {

constexpr int64_t most_bands = 64;
constexpr int64_t most_stripes = 16;
// Arrays of crossed shapes, such as [N, 1] and [1, N], would make a grid that is nearly all empty.
constexpr double most_places_per_element = 16;

bool same_value(const std::optional<Element>& one, const std::optional<Element>& other) {
    if (!one || !other) return !one && !other;
    return one->dtype == other->dtype ? same_element(one->dtype, one->bytes, other->bytes)
                                      : load_number(one->dtype, one->bytes) == load_number(other->dtype, other->bytes);
}

}  // namespace

double Element::number() const {
    constexpr long double largest = std::numeric_limits<double>::max();
    const Number loaded = load_number(dtype, bytes);
    const long double value = info(dtype).kind == NumberKind::complex ? std::abs(loaded) : loaded.real();
    return static_cast<double>(std::isfinite(value) ? std::clamp(value, -largest, largest) : value);
}

NamedArray::NamedArray(std::string its_name, const RecordedArray& recorded)
    : name{std::move(its_name)}, layout{recorded.layout}, data_{layout.in_index_order(recorded.packed)} {
    layout.for_each_field([&](int64_t, Dtype dtype, int64_t elements) {
        for (; elements > 0; --elements, record_bytes_ += info(dtype).bytes) fields_.push_back({dtype, record_bytes_});
    });
}

Element NamedArray::at(int64_t position) const {
    if (fields_.size() == 1) return {fields_.front().dtype, &data_[position * record_bytes_]};
    const auto& [dtype, offset] = fields_[position % std::ssize(fields_)];
    return {dtype, &data_[position / std::ssize(fields_) * record_bytes_ + offset]};
}

ValueGrid::ValueGrid(std::vector<NamedArray> named, const std::atomic<bool>& cancelled) : arrays{std::move(named)} {
    choose_shape();
    columns = shape.size() > 1 ? shape.back() : 1;
    for (const int64_t length : std::span{shape}.first(std::max<size_t>(1, shape.size() - 1))) rows *= length;
    bands = std::min(rows, most_bands);
    stripes = std::min(columns, most_stripes);
    survey(cancelled);
}

// Where the shapes have nothing in common, all arrays are shown flat.
void ValueGrid::choose_shape() {
    int64_t most_elements = 0;
    bool flat = false;
    for (const NamedArray& array : arrays) {
        const std::vector<int64_t>& own = array.layout.shape();
        most_elements = std::max(most_elements, array.layout.elements());
        flat |= own.empty() || own.size() != arrays.front().layout.shape().size();
        shape.resize(std::max(shape.size(), own.size()));
        for (size_t axis = 0; axis < own.size(); ++axis) shape[axis] = std::max(shape[axis], own[axis]);
    }
    double places = 1;
    for (const int64_t length : shape) places *= static_cast<double>(length);
    flat |= places > most_places_per_element * static_cast<double>(most_elements);
    if (flat) shape = {most_elements};
}

void ValueGrid::survey(const std::atomic<bool>& cancelled) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    patches_.resize(arrays.size() * bands * stripes);
    std::vector<std::pair<double, double>> ranges(patches_.size(), {infinity, -infinity});
    Finiteness worst = Finiteness::finite;
    for (int64_t index = 0; index < rows * columns && !cancelled; ++index) {
        const GridPlace place{index / columns, index % columns};
        const int64_t block = place.row * bands / rows * stripes + place.column * stripes / columns;
        const bool differs = differs_at(place);
        if (differs && differences.count++ == 0) differences.first = place;
        Finiteness here = Finiteness::finite;
        for (size_t array = 0; array < arrays.size(); ++array) {
            const size_t at = array * bands * stripes + block;
            patches_[at].differs |= differs;
            const std::optional<Element> own = element(array, place);
            if (!own) continue;
            if (const double value = own->number(); std::isfinite(value)) {
                ranges[at] = {std::min(ranges[at].first, value), std::max(ranges[at].second, value)};
            } else {
                patches_[at].non_finite = true;
                here = std::max(here, finiteness_of(own->dtype, own->bytes));
            }
        }
        non_finite.count += here != Finiteness::finite ? 1 : 0;
        if (here > worst) non_finite.first = place;
        worst = std::max(worst, here);
    }
    std::pair all{infinity, -infinity};
    for (const auto& [low, high] : ranges) all = {std::min(all.first, low), std::max(all.second, high)};
    if (all.first > all.second) return;
    std::tie(lowest, highest) = all;
    for (size_t at = 0; at < patches_.size(); ++at) {
        const auto [low, high] = ranges[at];
        if (low <= high) patches_[at].heat = -heat_of(low) > heat_of(high) ? heat_of(low) : heat_of(high);
    }
}

std::optional<Element> ValueGrid::element(size_t array, GridPlace place) const {
    const NamedArray& own = arrays[array];
    if (shape.size() == 1) return place.row < own.layout.elements() ? std::optional{own.at(place.row)} : std::nullopt;
    const std::vector<int64_t>& lengths = own.layout.shape();
    if (place.column >= lengths.back()) return std::nullopt;
    int64_t position = place.column;
    int64_t stride = lengths.back();
    for (size_t axis = shape.size() - 2; axis > 0; --axis) {
        if (place.row % shape[axis] >= lengths[axis]) return std::nullopt;
        position += place.row % shape[axis] * stride;
        stride *= lengths[axis];
        place.row /= shape[axis];
    }
    return place.row < lengths.front() ? std::optional{own.at(position + place.row * stride)} : std::nullopt;
}

float ValueGrid::heat_of(double number) const {
    const double base = std::clamp(0.0, lowest, highest);
    const double reach = std::max(highest - base, base - lowest);
    return reach > 0 ? static_cast<float>((number - base) / reach) : 0;
}

bool ValueGrid::differs_at(GridPlace place) const {
    const std::optional<Element> first = element(0, place);
    for (size_t array = 1; array < arrays.size(); ++array) {
        if (!same_value(first, element(array, place))) return true;
    }
    return false;
}

std::string ValueGrid::index_text(GridPlace place, bool with_column) const {
    std::string text = shape.size() == 1 ? "" : with_column ? ", " + std::to_string(place.column) : ", :";
    for (size_t axis = std::max<size_t>(2, shape.size()) - 2; axis > 0; --axis) {
        text.insert(0, ", " + std::to_string(place.row % shape[axis]));
        place.row /= shape[axis];
    }
    return "[" + std::to_string(place.row) + text + "]";
}

ValueView::ValueView(ValueGrid surveyed) : grid{std::move(surveyed)} { jump(); }

void ValueView::mark(GridPlace place) {
    marked = place;
    reveal = true;
}

bool ValueView::jump() {
    const bool to_non_finite =
        grid.non_finite.count > 0 && (marked != grid.non_finite.first || grid.differences.count == 0);
    const ValueGrid::Tally& tally = to_non_finite ? grid.non_finite : grid.differences;
    if (tally.count > 0) mark(tally.first);
    return tally.count > 0;
}

}  // namespace lockstep::viewer
