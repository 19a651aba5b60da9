#include "debug/progress.hpp"

#include <algorithm>

namespace lockstep::debug {

std::optional<size_t> Progress::next_in(uint32_t recorded_strand) const {
    const auto found = positions_.find(recorded_strand);
    return record_.find(recorded_strand, found != positions_.end() ? found->second : 0);
}

uint32_t Progress::counterpart(uint32_t strand) const {
    const auto found = made_by_.find(strand);
    return strand == 0 || found == made_by_.end() ? strand : record_.strand(record_.steps()[found->second.front()]);
}

std::optional<size_t> Progress::due(uint32_t strand, const Attempt& now) const {
    const std::optional<size_t> own = next_in(counterpart(strand));
    if (now.arguments.api != Api::torch) return own;
    std::optional<size_t> earliest;
    for (const uint32_t recorded : record_.strands()) {
        const std::optional<size_t> next = next_in(recorded);
        if (next && (!earliest || next < earliest) && is_same(now, record_.attempt(record_.steps()[*next])))
            earliest = next;
    }
    if (earliest) return earliest;
    return own ? own : first_unmade();
}

void Progress::note_made(uint32_t strand, size_t place) {
    made_[place] = true;
    made_by_[strand].push_back(place);
    ++positions_[record_.strand(record_.steps()[place])];
}

void Progress::catch_up(uint32_t strand, int64_t position) {
    const auto made = made_by_.find(strand);
    for (std::optional<size_t> next;
         made != made_by_.end() && std::ssize(made->second) < position && (next = ahead(strand, 0));)
        note_made(strand, *next);
}

std::optional<size_t> Progress::ahead(uint32_t strand, int64_t distance) const {
    const auto found = positions_.find(counterpart(strand));
    return record_.find(counterpart(strand), (found != positions_.end() ? found->second : 0) + distance);
}

std::optional<size_t> Progress::find(uint32_t strand, int64_t position) const {
    if (position < 0) return std::nullopt;
    const auto found = made_by_.find(strand);
    if (found != made_by_.end() && position < std::ssize(found->second)) return found->second[position];
    return next_in(counterpart(strand));
}

std::optional<size_t> Progress::first_unmade() const {
    const auto next = std::find(made_.begin(), made_.end(), false);
    return next != made_.end() ? std::optional<size_t>{next - made_.begin()} : std::nullopt;
}

}  // namespace lockstep::debug
