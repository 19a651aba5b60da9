#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/analysis.hpp"
#include "analysis/recorded_values.hpp"
#include "model/trace.hpp"

namespace lockstep {

struct FieldDifference {
    std::string field;  // "count", "root", "input_checksum"
    std::string a;
    std::string b;
};

// The elements of an input or a result that differ.
struct ValueDifference {
    DataRole role = DataRole::input;
    std::vector<int64_t> shape;
    BadValues where;
    std::string a;  // the first of them
    std::string b;
    std::string text;
};

// One rank's first call that differs between runs A and B.
struct CallDifference {
    int32_t world = 0;
    int32_t rank = 0;
    CallRef a;  // false if the rank made no more calls in that run
    CallRef b;
    std::vector<FieldDifference> fields;  // empty if one call is missing
    std::optional<ValueDifference> values;
};

struct RunDifference {
    std::optional<CallDifference> first;
    std::vector<int32_t> ranks;  // all whose first difference is in that same collective and of the same sort
    std::string sizes;           // a sentence, if the runs have different numbers of ranks or launches
    int64_t calls = 0;           // that are alike
    int64_t checksummed_calls = 0;
    std::vector<std::string> notes;  // what could not be compared

    [[nodiscard]] bool same() const { return !first && sizes.empty(); }
};

// Compares each rank's calls by their arguments and, where both runs have them, by their checksums. Times and source
// lines do not count. The analysis is A's, whose clocks tell which rank's difference came first. The calls at
// the `ignored` lines, such as "io.c:24", are left out of both runs. Throws Error for a line that has none.
[[nodiscard]] RunDifference diff_runs(const Trace& a, const Analysis& analysis, const Trace& b,
                                      const std::vector<std::string>& ignored = {});
// The lines to ignore for a look past this difference. Empty if they are not known.
[[nodiscard]] std::vector<std::string> lines_of(const Trace& a, const Trace& b, const CallDifference& difference);

struct NamedTrace {
    std::string name;
    const Trace& trace;
    DataReader read_data;
};

// Where the first difference lies in a call's data, this adds which elements differ, or else a note.
void compare_values(const NamedTrace& a, const NamedTrace& b, RunDifference& difference);

// Safe to print to a terminal.
[[nodiscard]] std::string diff_text(const NamedTrace& a, const NamedTrace& b, const RunDifference& difference);
[[nodiscard]] std::string diff_json(const NamedTrace& a, const NamedTrace& b, const RunDifference& difference);

// "The runs first differ at Allreduce #38 on MPI_COMM_WORLD, on rank 2", or that they are the same, or of other sizes.
[[nodiscard]] std::string difference_headline(const Trace& a, const Trace& b, const RunDifference& difference);
// "count: 100 against 77"
[[nodiscard]] std::string field_text(FieldDifference field);

}  // namespace lockstep
