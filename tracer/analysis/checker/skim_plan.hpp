#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analysis/checker/digests.hpp"
#include "analysis/checker/state.hpp"

namespace lockstep {

// What only the whole trace knows of a communicator.
struct CommFacts {
    int64_t number = 0;
    std::string name;
    bool matchable = false;
};
using FindComm = std::function<std::optional<CommFacts>(const CommKey&)>;

// Which columns can be judged from their digests alone, and what that does to the checker's state. It is what a round
// would have done that ended before each communicator's first disagreement, except that it keeps a few columns more.
class SkimPlan {
public:
    // `portions` go by ProcessId. Each is the process's unjudged calls and some of its next ones.
    SkimPlan(const CheckerState& state, std::vector<Portion> portions, Digests digests, const FindComm& find_comm);

    // Nothing below may be asked if this is 0, which it also is where the next round would be left with more.
    [[nodiscard]] int64_t forgotten_calls() const { return forgotten_calls_; }
    [[nodiscard]] const std::vector<Portion>& forgotten() const { return forgotten_; }
    // Of the forgotten columns.
    [[nodiscard]] Timetable timetable() const;
    [[nodiscard]] Totals totals_of(TimeSums sums, const Timetable& timetable) const;
    // For the state that the plan was made from. Its open page goes into the plan's pages.
    [[nodiscard]] CheckerState applied_to(CheckerState state) const;
    void cut_pages(int64_t page_calls, const std::function<void(const Page&)>& take) const;

private:
    struct Columns {
        CommKey key;
        CommDigest digest;
        CommFacts facts;
        uint32_t agreeing = 0;  // these two count from the first
        uint32_t judged = 0;
        NumberSet forgotten;
    };
    // Processes that make their calls in one order.
    struct Group {
        CallOrder order;
        std::vector<uint32_t> comms;  // by lane: an index into comms_
    };

    [[nodiscard]] std::vector<uint32_t> run_strictly(size_t most_calls) const;
    // Returns how many of the calls before the last judged one stay unjudged.
    int64_t choose_columns(size_t most_calls);
    // The indexes of a group's calls in judged columns, by the class that `class_of` gives a comm's column.
    template <typename ClassOf>
    [[nodiscard]] std::vector<NumberSet> classify(const Group& group, size_t classes, ClassOf class_of) const;
    [[nodiscard]] std::map<uint64_t, ClockCorrection> solve_clocks() const;

    std::vector<Portion> portions_;
    std::vector<Columns> comms_;  // by ascending number
    std::vector<Group> groups_;
    CallSet judged_before_;
    Page open_page_;

    std::vector<uint32_t> sequence_;  // the comm of each judged column, in an order in which all could have met
    CallSet judged_;
    std::vector<Portion> forgotten_;  // by ProcessId
    int64_t forgotten_calls_ = 0;
};

}  // namespace lockstep
