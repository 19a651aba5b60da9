#include "model/number_set.hpp"

#include <algorithm>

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
    if (left.empty() || right.empty()) return left.empty() ? right : left;
    NumberSet both;
    both.runs_.reserve(left.runs_.size() + right.runs_.size());
    both.before_.reserve(both.runs_.capacity());
    auto other = right.runs_.begin();
    for (const auto [first, end] : left.runs_) {
        for (; other != right.runs_.end() && other->first < first; ++other) both.add(other->first, other->end);
        both.add(first, end);
    }
    for (; other != right.runs_.end(); ++other) both.add(other->first, other->end);
    return both;
}

NumberSet operator-(const NumberSet& left, const NumberSet& right) {
    if (right.empty()) return left;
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
