#include "model/number_set.hpp"

#include <algorithm>
#include <iterator>

namespace lockstep {

void NumberSet::add(int64_t first, int64_t end) {
    if (first >= end) return;
    if (!empty() && first <= runs_.back().end) {
        runs_.back().end = std::max(runs_.back().end, end);
        return;
    }
    before_.push_back(size());
    runs_.push_back({first, end});
}

bool NumberSet::contains(int64_t number) const {
    const auto run = std::ranges::upper_bound(runs_, number, {}, &Run::end);
    return run != runs_.end() && run->first <= number;
}

int64_t NumberSet::count_below(int64_t number) const {
    const auto run = std::ranges::upper_bound(runs_, number, {}, &Run::end);
    return run == runs_.end() ? size() : before_[run - runs_.begin()] + std::max(number, run->first) - run->first;
}

int64_t NumberSet::at(int64_t index) const {
    const auto run = std::ranges::upper_bound(before_, index) - before_.begin() - 1;
    return runs_[run].first + (index - before_[run]);
}

NumberSet operator|(const NumberSet& left, const NumberSet& right) {
    std::vector<NumberSet::Run> runs;
    std::ranges::merge(left.runs_, right.runs_, std::back_inserter(runs), {}, &NumberSet::Run::first,
                       &NumberSet::Run::first);
    NumberSet both;
    for (const auto [first, end] : runs) both.add(first, end);
    return both;
}

NumberSet operator-(const NumberSet& left, const NumberSet& right) {
    NumberSet rest;
    for (auto [first, end] : left.runs_) {
        for (auto taken = std::ranges::upper_bound(right.runs_, first, {}, &NumberSet::Run::end);
             taken != right.runs_.end() && taken->first < end; ++taken) {
            rest.add(first, taken->first);
            first = taken->end;
        }
        rest.add(first, end);
    }
    return rest;
}

}  // namespace lockstep
