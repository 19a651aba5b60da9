#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "formats/readers/logged_run.hpp"

namespace lockstep::formats {

// One rank's CollectiveFingerPrint.
struct DetailCall {
    int32_t rank = unknown_rank;  // in the world, where a prefix gives it
    int32_t group_rank = 0;
    int64_t seq = no_seq;  // old releases print none
    Descriptions::Id description = 0;
};

// An error that the wrapper raised instead of making a call.
struct DetailError {
    DetailCall own;
    std::optional<DetailCall> peer;  // absent where some rank never came
    std::string garbled_peer;        // what is known of a peer's call that PyTorch misprints
    std::vector<Site> traceback;     // innermost first
    bool mismatch = false;           // as opposed to a rank that never came
};

struct DetailRecords {
    Descriptions descriptions;
    std::vector<DetailCall> calls;
    std::vector<DetailError> errors;
    bool mismatch_reported = false;  // also by a line that is cut before it names a call
};

// Collects the lines that PyTorch prints under TORCH_DISTRIBUTED_DEBUG=DETAIL.
class DetailLog {
public:
    // Returns whether the line held anything of this format.
    bool read_line(std::string_view line);
    void end_file();

    [[nodiscard]] bool empty() const { return records_.calls.empty() && records_.errors.empty(); }
    [[nodiscard]] bool mismatch_reported() const { return records_.mismatch_reported; }
    [[nodiscard]] DetailRecords take_records() { return std::move(records_); }

private:
    bool read_records(std::string_view line);
    bool read_traceback(std::string_view line);
    void add_error(DetailError error);
    [[nodiscard]] bool seen_before(std::string_view before, const DetailCall& call);
    std::optional<DetailCall> read_call(std::string_view text, DetailCall call);

    DetailRecords records_;
    std::string unfinished_;  // a record that may go on in the next line
    int wrapped_lines_ = 0;
    std::map<int32_t, std::vector<Site>> tracebacks_;
    int unprefixed_tracebacks_ = 0;
    std::unordered_map<uint64_t, Descriptions::Id> descriptions_by_text_;
    std::unordered_set<uint64_t> stamped_lines_;
};

// Works out which calls belong to one process group: the log names none.
[[nodiscard]] LoggedRun match_detail_records(DetailRecords records);

}  // namespace lockstep::formats
