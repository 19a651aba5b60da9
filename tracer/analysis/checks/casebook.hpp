#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "analysis/checks/case.hpp"

namespace lockstep {

struct Occurrence {
    CallRef call;
    int64_t times = 1;     // more where the call stands for forgotten ones
    uint32_t columns = 1;  // how many it takes, from the call's on
};

// The occurrences of one fault, from which the checker counts those that it is about to forget.
struct Tally {
    Kind kind = Kind::op_mismatch;  // as in FaultKey
    std::vector<Occurrence> occurrences;
};

// Collects cases, counting the same fault from the same place only once.
class Casebook {
public:
    explicit Casebook(const Evidence& evidence) : evidence_{evidence} {}

    // A new case about a call, for the caller to fill in before it opens the next. Null if an earlier case has this
    // kind and place, and this communicator or these suspects; that case then counts one more repeat.
    // Faults with different variants never count as one.
    [[nodiscard]] Case* open(Charge charge, CallRef call, std::span<const int32_t> suspect_ranks, uint32_t columns = 1,
                             uint64_t variant = 0);
    // For a fault that cannot recur.
    void add(Case found) { cases_.push_back(std::move(found)); }

    [[nodiscard]] const std::vector<Tally>& tallies() const { return tallies_; }
    [[nodiscard]] std::span<Case> cases() { return cases_; }
    // Leaves out the cases that others rule out, by their `unless`.
    [[nodiscard]] std::vector<Case> take();

private:
    friend class Gathering;

    struct Entry {
        size_t found = 0;
        size_t tally = 0;
    };
    // How many occurrences a faulty call adds: none if it has been counted with an earlier one.
    [[nodiscard]] int64_t times_of(Kind kind, CallRef call) const;
    size_t start_tally(Kind kind);

    const Evidence& evidence_;
    std::vector<Case> cases_;
    std::vector<Tally> tallies_;
    std::unordered_map<uint64_t, Entry> entries_;
};

// For faults that a rank commits whatever the others do. All that happen at one place make one case, with their ranks
// as the suspects. Its repeats are those of the first rank.
class Gathering {
public:
    explicit Gathering(Casebook& book) : book_{book} {}

    // All calls must have one kind. Those with different variants make different cases. Returns the case if it is new.
    Case* add(Charge charge, CallRef call, uint64_t variant = 0);
    // Lets the caller finish each case, and enters it in the book.
    void close(const std::function<void(Case&)>& finish = {});

private:
    Casebook& book_;
    std::map<uint64_t, Case> cases_;
    std::unordered_map<uint64_t, size_t> tallies_;  // by case and process
};

}  // namespace lockstep
