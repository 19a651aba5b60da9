#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "model/ids.hpp"

namespace lockstep {

enum class Kind : uint8_t {
    op_mismatch,
    count_mismatch,
    shape_mismatch,
    dtype_mismatch,
    root_mismatch,
    reduce_op_mismatch,
    in_place_mismatch,
    layout_mismatch,
    missing_rank,
    extra_call,
    deadlock,
    not_member,
    invalid_argument,
    count_overflow,
    op_on_derived_type,
    buffer_overlap,
    buffer_modified,
    payload_mismatch,
    request_leak,
    died_in_call,
    device_mismatch,
    site_mismatch,
    thread_race,
    possible_deadlock,
    non_finite,
    comm_leak,
    coverage_gap,
    repaired,
    straggler,
};
constexpr Kind last_of(Kind) { return Kind::straggler; }

inline constexpr std::string_view kind_names[] = {
    "op_mismatch",        "count_mismatch",    "shape_mismatch",   "dtype_mismatch",    "root_mismatch",
    "reduce_op_mismatch", "in_place_mismatch", "layout_mismatch",  "missing_rank",      "extra_call",
    "deadlock",           "not_member",        "invalid_argument", "count_overflow",    "op_on_derived_type",
    "buffer_overlap",     "buffer_modified",   "payload_mismatch", "request_leak",      "died_in_call",
    "device_mismatch",    "site_mismatch",     "thread_race",      "possible_deadlock", "non_finite",
    "comm_leak",          "coverage_gap",      "repaired",         "straggler",
};
static_assert(std::size(kind_names) == static_cast<size_t>(last_of(Kind{})) + 1, "every Kind needs a name");

[[nodiscard]] constexpr std::string_view kind_name(Kind kind) { return kind_names[static_cast<size_t>(kind)]; }

// An error is a proven fault.
enum class Severity : uint8_t { error, warning, note };

[[nodiscard]] constexpr std::string_view severity_name(Severity severity) {
    return severity == Severity::error ? "error" : severity == Severity::warning ? "warning" : "note";
}

// Ranks that did the same thing.
struct RankGroup {
    std::vector<int32_t> ranks;  // world ranks, ascending
    CallRef call;                // the first rank's call; false if these ranks made none
    std::string remark;          // what the call's arguments do not tell: "never got here; in Recv at a.c:7"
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
    int64_t repeats = 0;  // later calls with the same fault from the same place
    int32_t follows = 0;  // the id of the finding that this is a mere consequence of, or 0
};

}  // namespace lockstep
