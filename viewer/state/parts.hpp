#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "analysis/checker/checked_run.hpp"

namespace lockstep::viewer {

// The stretch of a run that is in memory.
struct Part {
    size_t index = 0;
    size_t count = 1;

    [[nodiscard]] bool is_whole() const { return count == 1; }
    [[nodiscard]] bool is_last() const { return index + 1 == count; }
};

// Divides a run so that the viewer's memory does not grow with it. A short run is one part. Of a longer one, a part
// is one of the checker's pages, or a few.
class Parts {
public:
    // A run that is still growing is loaded again at every refresh, so less of it is taken at once.
    Parts(const CheckedRun& run, bool growing);

    [[nodiscard]] size_t count() const { return first_pages_.size(); }
    [[nodiscard]] size_t last() const { return count() - 1; }
    [[nodiscard]] size_t with_call(CallKey call) const;
    // The first that has this sequence number on this Comm::number, or on any communicator.
    [[nodiscard]] std::optional<size_t> with_seq(int64_t seq, std::optional<int64_t> comm) const;
    // The one with the first error or warning, else the last. A warning is no reason to leave a running job's end.
    [[nodiscard]] size_t to_open() const;
    [[nodiscard]] std::shared_ptr<const Excerpt> load(size_t index) const;

private:
    [[nodiscard]] size_t with_page(size_t page) const;

    const CheckedRun& run_;
    std::vector<size_t> first_pages_{0};
};

// Picks a part by its index. Indexes shift as a job goes on and the size cap drops calls, so it is asked each time.
using PartChoice = std::function<size_t(const Parts&)>;

}  // namespace lockstep::viewer
