#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/recorded_values.hpp"

namespace lockstep::viewer {

struct Element {
    Dtype dtype = Dtype::unknown;
    const std::byte* bytes = nullptr;

    [[nodiscard]] std::string text() const { return element_text(dtype, bytes); }
    // The magnitude of a complex element, and the value of any other.
    [[nodiscard]] double number() const;
};

// One side of a call's recorded data, by ascending index.
class NamedArray {
public:
    NamedArray(std::string its_name, const RecordedArray& recorded);

    [[nodiscard]] Element at(int64_t position) const;

    std::string name;  // "rank 2"
    bool suspect = false;
    ArrayLayout layout;

private:
    std::vector<std::byte> data_;
    std::vector<ArrayLayout::Element> fields_;  // of a struct; any other array has one
    int64_t record_bytes_ = 0;
};

struct GridPlace {
    int64_t row = 0;
    int64_t column = 0;
    auto operator<=>(const GridPlace&) const = default;
};

// Arrays side by side in one shape that holds them all. The last axis runs across, and all others down; an array with
// one axis runs down. It never changes, so any thread may read it.
class ValueGrid {
public:
    struct Tally {
        int64_t count = 0;
        GridPlace first;
    };
    // What a block of elements looks like in the heat map.
    struct Patch {
        std::optional<float> heat;  // of its most extreme finite element
        bool non_finite = false;
        bool differs = false;
    };

    // Each array must have elements. It passes over them all, unless it is cancelled.
    ValueGrid(std::vector<NamedArray> named, const std::atomic<bool>& cancelled);

    // None where that array does not reach.
    [[nodiscard]] std::optional<Element> element(size_t array, GridPlace place) const;
    // From -1 to 1, and 0 for the finite value that is nearest to zero.
    [[nodiscard]] float heat_of(double number) const;
    // Whether some array has another value here than the first, or none.
    [[nodiscard]] bool differs_at(GridPlace place) const;
    // "[15, 0]"; without the column, "[15, :]".
    [[nodiscard]] std::string index_text(GridPlace place, bool with_column = true) const;
    [[nodiscard]] const Patch& patch(size_t array, int64_t band, int64_t stripe) const {
        return patches_[(array * bands + band) * stripes + stripe];
    }

    std::vector<NamedArray> arrays;
    std::vector<int64_t> shape;
    int64_t rows = 1;
    int64_t columns = 1;
    int64_t bands = 1;  // the heat map's rows and columns
    int64_t stripes = 1;
    double lowest = 0;  // of the finite values
    double highest = 0;
    Tally non_finite;  // places at which any array has a NaN or an infinity; as in findings, a NaN comes first
    Tally differences;

private:
    void choose_shape();
    void survey(const std::atomic<bool>& cancelled);

    std::vector<Patch> patches_;
};

// A grid, and where the user is in it.
struct ValueView {
    explicit ValueView(ValueGrid surveyed);

    void mark(GridPlace place);
    // Goes to the first NaN or infinity, and from there to the first difference. False if there is neither.
    bool jump();

    ValueGrid grid;
    double top_row = 0;
    double left_column = 0;
    std::optional<GridPlace> marked;
    bool reveal = false;  // the mark has yet to be brought into view
};

}  // namespace lockstep::viewer
