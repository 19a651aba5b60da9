#pragma once

#include <map>
#include <optional>
#include <vector>

#include "debug/record.hpp"

namespace lockstep::debug {

// Which of the record's steps a rerun has made, and on which of its strands. Steps are places in Record::steps().
//
// Under MPI, a strand of the rerun follows the recorded one with its number. PyTorch's threads have other numbers
// without gloo's, and what a future's callback called on one of those now comes from the thread that adds the callback.
// So its calls may come from any recorded strand, each of which keeps its order.
class Progress {
public:
    explicit Progress(const Record& record) : record_{record}, made_(record.steps().size()) {}

    // The step that `now` should be, whether or not it is the same.
    [[nodiscard]] std::optional<size_t> due(uint32_t strand, const Attempt& now) const;
    void note_made(uint32_t strand, size_t place);
    // The strand has made this many steps, the last of them in the record's order and without asking.
    void catch_up(uint32_t strand, int64_t position);
    // What follows the strand's steps so far, if it keeps to its own.
    [[nodiscard]] std::optional<size_t> ahead(uint32_t strand, int64_t distance) const;

    // The step that the strand made at this position, or has yet to make there.
    [[nodiscard]] std::optional<size_t> find(uint32_t strand, int64_t position) const;
    [[nodiscard]] std::optional<size_t> first_unmade() const;
    // The recorded strand whose answers are this one's.
    [[nodiscard]] uint32_t counterpart(uint32_t strand) const;

private:
    const Record& record_;
    std::vector<bool> made_;
    std::map<uint32_t, std::vector<size_t>> made_by_;  // by strand of the rerun
    std::map<uint32_t, int64_t> positions_;            // by recorded strand

    [[nodiscard]] std::optional<size_t> next_in(uint32_t recorded_strand) const;
};

}  // namespace lockstep::debug
