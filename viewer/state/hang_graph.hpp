#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "viewer/state/run.hpp"

namespace lockstep::viewer {

// Ranks that stand at one place, and share their part in the job's halt.
struct HangCard {
    ProcessId process = no_id;  // the first, which speaks for all
    int64_t size = 0;
    std::optional<Severity> guilt;
    bool blocked = false;
    bool in_cycle = false;
    bool is_outside_collectives = false;  // and has not finished
    std::vector<size_t> waits_for;        // indexes of cards, ascending
    std::optional<size_t> meets;          // the card at fault, if these are stuck in one collective with it

    std::string ranges;  // "0,2-3"
    std::string role;    // "absent", "waiting"
    std::string time;    // how long they have waited, if that is worth telling
    std::string doing, where, ending;
    std::string line;     // "at halo.c:14", for where there is no room for the path
    std::string awaited;  // "ranks 0-6", if it waits for more cards than it has arrows to

    // "ranks 0,2-3", or "3,071 ranks: 0-1,3,5-7, …"
    [[nodiscard]] std::string ranks() const;
};

// Who waits for whom.
struct HangGraph {
    static constexpr size_t most_cards = 8;

    explicit HangGraph(const Run& run);

    std::string headline;
    std::vector<HangCard> cards;  // the guilty first
    std::vector<size_t> card_of;  // by ProcessId; past the cards for those that are left out
    int64_t ranks_left_out = 0;
};

}  // namespace lockstep::viewer
