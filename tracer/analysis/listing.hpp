#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "analysis/checker/checked_run.hpp"

namespace lockstep {

struct NumberRange {
    int64_t first = 0;
    int64_t last = std::numeric_limits<int64_t>::max();

    [[nodiscard]] bool contains(int64_t number) const { return number >= first && number <= last; }
};

struct ListingOptions {
    std::string comm;  // a name; empty for all
    NumberRange seqs;
    std::vector<NumberRange> ranks;  // empty for all
    bool fold_repeats = true;
    bool colour = false;

    [[nodiscard]] bool has_rank(int32_t rank) const;
};

// "never returned" or "queued, not finished"; empty for a call that has finished, or of which that is not known.
[[nodiscard]] std::string_view unfinished_text(const Trace& trace, CallRef call);

// "#5". A composite whose parts go elsewhere uses up no number, so the calls that follow it are "#5.1" and "#5.2".
[[nodiscard]] std::string column_number(const Trace& trace, CommId comm, const Alignment& alignment, uint32_t column);

// Lists each communicator's collectives, with one line for each way in which ranks made the call. A long run is listed
// page by page. Throws Error if the options name a communicator that is not there.
void write_listing(const CheckedRun& run, const ListingOptions& options,
                   const std::function<void(const std::string&)>& write);
// Lists the sends and receives that the trace holds, in the order of time. Of the options, `seqs` and `fold_repeats` do
// not apply. It throws as write_listing does.
void write_message_listing(const CheckedRun& run, const ListingOptions& options,
                           const std::function<void(const std::string&)>& write);

}  // namespace lockstep
