#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lockstep {

// A set of numbers that come in long runs, such as some of a process's calls.
class NumberSet {
public:
    struct Run {
        int64_t first = 0;
        int64_t end = 0;
        bool operator==(const Run&) const = default;
    };

    NumberSet() = default;
    NumberSet(int64_t first, int64_t end) { add(first, end); }

    // `first` must not lie before the start of the last run.
    void add(int64_t first, int64_t end);
    void add(int64_t number) { add(number, number + 1); }

    [[nodiscard]] std::span<const Run> runs() const { return runs_; }
    [[nodiscard]] bool empty() const { return runs_.empty(); }
    [[nodiscard]] int64_t size() const { return empty() ? 0 : before_.back() + runs_.back().end - runs_.back().first; }
    // One more than the largest number; 0 for an empty set.
    [[nodiscard]] int64_t end() const { return empty() ? 0 : runs_.back().end; }
    [[nodiscard]] bool contains(int64_t number) const;
    // How many of the set's numbers are below this one.
    [[nodiscard]] int64_t count_below(int64_t number) const;
    // The number that has `index` smaller ones in the set.
    [[nodiscard]] int64_t at(int64_t index) const;

    friend NumberSet operator|(const NumberSet& left, const NumberSet& right);
    friend NumberSet operator-(const NumberSet& left, const NumberSet& right);
    friend NumberSet operator&(const NumberSet& left, const NumberSet& right) { return left - (left - right); }
    bool operator==(const NumberSet& other) const { return runs_ == other.runs_; }

private:
    std::vector<Run> runs_;
    std::vector<int64_t> before_;  // how many numbers precede each run
};

// Some of a run's calls: for each ProcessId, their CallNumbers. A process past the end has none.
using CallSet = std::vector<NumberSet>;
// The same for messages, by LogId.
using MessageSet = std::vector<NumberSet>;

}  // namespace lockstep
