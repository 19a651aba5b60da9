#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "viewer/state/session.hpp"

namespace lockstep::viewer {

// Who sends how much to whom in a call with count vectors.
struct Matrix {
    // In elements. Nothing where that end has no such block, or made no call.
    struct Entry {
        std::optional<int64_t> sent;
        std::optional<int64_t> expected;
        bool disputed = false;
    };

    std::vector<int32_t> ranks;  // world ranks; of a large communicator, those of most interest
    int32_t comm_size = 0;
    std::vector<Entry> entries;

    [[nodiscard]] const Entry& at(size_t sender, size_t receiver) const {
        return entries[sender * ranks.size() + receiver];
    }
};

// It has no ranks unless the selected call is a v or w form.
[[nodiscard]] Matrix matrix_of(const Run& run, const Selection& selection);

}  // namespace lockstep::viewer
