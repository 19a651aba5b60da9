#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "analysis/analysis.hpp"
#include "analysis/checker/state.hpp"
#include "analysis/thresholds.hpp"
#include "model/weight.hpp"

namespace lockstep {

// A run's calls, as they are at one moment.
struct CallSource {
    CallSet stored;
    // All processes, with these of their calls, the communicators that those need, and these further ones.
    // The same goes for the messages.
    // It may throw TooHeavy.
    std::function<Trace(const CallSet& calls, const NumberSet& more_comms, const MessageSet& messages,
                        int64_t most_bytes)>
        load_within;
    bool imported = false;  // another tool's log, whose numbers may have gaps; it is judged whole
    MessageSupply messages;

    [[nodiscard]] Trace load(const CallSet& calls, const NumberSet& more_comms, const MessageSet& sent = {}) const {
        return load_within(calls, more_comms, sent, any_bytes);
    }
};

// Some of a run's calls, and what is known of them.
struct Excerpt {
    Trace trace;
    Analysis analysis;
};

// The state is not of these calls, so they must be judged afresh.
struct MisfitState {};

// Judges a run's calls in rounds, and forgets those that agree. The findings do not depend on how the calls are split
// into rounds. Whatever reads calls may throw MisfitState.
class Checker {
public:
    explicit Checker(CheckerState state = {}) : state_{std::move(state)} {}

    [[nodiscard]] bool has_round(const CallSource& source, int64_t least_calls = threshold::calls_worth_settling) const;
    // Reads and settles some more calls. Returns false, having done nothing, once fewer than `least_calls` are unread.
    bool take_round(const CallSource& source, int64_t least_calls = threshold::calls_worth_settling,
                    int64_t round_calls = threshold::round_calls);
    // These two are for a Skimmer. The round forgets what the skim kept to be safe, and reads on only to reach the end.
    void take_round_after_skim(const CallSource& source, CheckerState skimmed);
    void add_totals(const Totals& totals);
    // The page that the rounds so far have filled, if they have.
    [[nodiscard]] std::optional<Page> take_full_page(int64_t page_calls = threshold::round_calls);
    // The verdict, with the kept calls and the unread ones. Call it once take_round has returned false.
    [[nodiscard]] Excerpt judge(const CallSource& source) const;
    // The calls that the size cap must spare.
    [[nodiscard]] CallSet calls_needed(const CallSource& source) const;

    [[nodiscard]] double fraction_read(const CallSource& source) const;
    [[nodiscard]] const CheckerState& state() const { return state_; }

private:
    [[nodiscard]] CallNumber read(ProcessId process) const;
    [[nodiscard]] std::vector<int64_t> unread_calls(const CallSource& source) const;
    [[nodiscard]] std::vector<int64_t> shares_of(std::vector<int64_t> unread, int64_t round_calls) const;
    [[nodiscard]] CallSet kept_and_next(const CallSource& source, const std::vector<int64_t>& next_calls) const;
    [[nodiscard]] Trace load(const CallSource& source, const CallSet& selected,
                             const std::vector<MessageNumber>& message_ends, bool every_comm,
                             int64_t most_bytes = any_bytes) const;
    [[nodiscard]] MessageShare share_of_messages(const CallSource& source, std::vector<int64_t>& call_shares) const;
    void settle_round_that_fits(const CallSource& source, int64_t round_calls,
                                const std::vector<CallNumber>& first_new);
    void settle_round(const CallSource& source, int64_t round_calls, const std::vector<CallNumber>& first_new);

    CheckerState state_;
    std::vector<bool> moved_;  // by ProcessId: this checker has read calls of it
    bool waits_for_laggard_ = false;
};

}  // namespace lockstep
