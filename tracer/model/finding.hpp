#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/fingerprint.hpp"
#include "model/ids.hpp"
#include "model/kinds.hpp"

namespace lockstep {

// A send or a receive that a finding is about.
struct ShownMessage {
    ProcessId process = no_id;
    LogId log = no_id;
    MessageNumber number = 0;
    CallNumber next_call = 0;
    int64_t enter_ns = 0;
    std::string op;               // "isend"
    std::optional<int32_t> peer;  // a world rank; none for a wildcard. An invalid one is as passed
    std::optional<int64_t> tag;
    Buffer buffer;
    SiteId site = no_id;
    StackId stack = no_id;
};

// Ranks that did the same thing.
struct RankGroup {
    std::vector<int32_t> ranks;  // world ranks, ascending
    CallRef call;                // the first rank's call; false if these ranks made none
    std::string remark;          // what the call's arguments do not tell: "never got here; in Recv at a.c:7"
    std::vector<SiteId> stack;   // where the first rank is, if in no call; innermost first, and cut for reading
    std::string exception;       // "KeyError: 'label'"
    std::optional<ShownMessage> message;  // in place of a call; the remark then tells of it
};

// The elements of one rank's array that are not finite, or that differ from what they should be.
struct BadValues {
    int32_t rank = 0;
    std::vector<int64_t> first_index;  // in the array's own shape
    int64_t count = 0;
    int64_t elements = 0;
};

struct Finding {
    int32_t id = 0;  // from 1, in the report's order
    Kind kind = Kind::op_mismatch;
    Severity severity = Severity::error;
    int32_t world = 0;
    CommId comm = no_id;
    int64_t seq = no_seq;
    uint32_t column = no_id;  // in the communicator's Alignment
    CallRef call;             // the call to show first: a suspect's, or the one that it missed
    std::string op;           // as op_name gives it
    std::vector<int32_t> suspects;
    std::string title;    // "shape mismatch in Allreduce #38 on MPI_COMM_WORLD"
    std::string message;  // who did what, in a sentence or two
    std::vector<RankGroup> groups;
    std::vector<std::string> notes;  // what came before and after
    std::string help;
    SiteId site = no_id;  // the line at fault, where there is no call
    int64_t repeats = 0;  // later calls with the same fault from the same place
    int32_t follows = 0;  // the id of the finding that this is a mere consequence of, or 0
    std::optional<int64_t> step;
    std::optional<BadValues> values;
};

}  // namespace lockstep
