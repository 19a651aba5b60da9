#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/analysis.hpp"
#include "model/trace.hpp"

// Runs recorded calls again as a real job: make_plan, then run or reproducer. Everything here throws Error.
namespace lockstep::replay {

// Of a long run, only this many of the latest messages are loaded for a plan.
inline constexpr int64_t most_messages = 1'000'000;

// Columns of one communicator's Alignment, both ends included.
struct ColumnRange {
    CommId comm = no_id;
    uint32_t first = 0;
    uint32_t last = 0;
};

// What to replay. With nothing set, it is the first error.
struct Selection {
    int32_t finding = 0;  // a Finding's id; the calls that its fault needs come with it
    std::vector<ColumnRange> ranges;
    bool all = false;
};

// The calls "38" or "30-40" of the communicator with this name or id; an empty name means the world.
[[nodiscard]] ColumnRange find_range(const Trace& trace, const Analysis& analysis, std::string_view comm,
                                     std::string_view seqs);

// A change by hand. Without `seq` it applies to the finding's own call, or else to every selected call.
struct Edit {
    std::vector<int32_t> ranks;  // world ranks; empty for all
    std::optional<int64_t> seq;
    std::optional<int64_t> count;  // of both sides; of each block in a v or w call
    std::optional<int64_t> send_count;
    std::optional<int64_t> recv_count;
    std::optional<Dtype> dtype;
    std::optional<int32_t> root;
    std::optional<ReduceOp> reduce_op;
    std::optional<bool> in_place;
    bool skip = false;  // these ranks leave the call out
};

// Reads "rank=2,count=100". The other keys are seq, send_count, recv_count, dtype, root, op, in_place and skip.
[[nodiscard]] Edit parse_edit(std::string_view text);

struct Request {
    Selection selection;
    std::vector<Edit> edits;
    bool fixed = false;
    int32_t most_ranks = 0;    // a larger job shrinks to this; 0 shrinks to a few if it is too large for one machine
    bool this_machine = true;  // false under a launcher: nothing shrinks unasked, and each rank has a node's memory
    std::string trace_path;    // for the commands that a refusal suggests
};

// Usually TraceFile::read_data. Empty if there is no data.
using DataReader = std::function<std::optional<std::vector<std::byte>>(uint64_t key)>;

// A plan holds all that it needs, so it may run on another thread while the trace changes.
struct Plan;
using PlanPtr = std::shared_ptr<const Plan>;
[[nodiscard]] PlanPtr make_plan(const Trace& trace, const Analysis& analysis, const Request& request,
                                const DataReader& read_data = {});

// From the mildest to the gravest.
enum class Outcome : uint8_t { clean, wrong_result, hang, error, crash };
constexpr Outcome last_of(Outcome) { return Outcome::crash; }
[[nodiscard]] std::string_view outcome_name(Outcome outcome);

// One element of a result. A value is empty where there is none.
struct ValueRow {
    int64_t index = 0;
    std::string recorded;
    std::string replayed;
    std::string expected;
    bool replayed_wrong = false;  // against the expected value
    bool recorded_wrong = false;
    bool non_finite = false;           // the replayed value
    std::vector<int64_t> array_index;  // in CallResult::shape, where `index` counts in packed order
};

// What one call gave one rank.
struct CallResult {
    CallRef origin;         // false for a call that the rank did not make in the trace
    std::string call;       // "Allreduce #38 on MPI_COMM_WORLD"
    std::string arguments;  // "float32[77, 1] sum"
    Outcome outcome = Outcome::clean;
    std::string detail;  // "23 of 100 elements differ", MPI's message, the signal
    int64_t elements = 0;
    int64_t wrong = 0;
    std::optional<int64_t> unlike_recorded;  // elements that differ from the recorded result, if that is comparable
    std::vector<ValueRow> values;            // the first elements and the first bad ones, by ascending index
    // NaNs and infinities are sought only in the calls that were asked about. The first is a NaN if there is any.
    int64_t non_finite = 0;
    int64_t non_finite_position = 0;
    // The shape of the result, if it has values, and two indexes in it.
    std::vector<int64_t> shape;
    std::optional<std::vector<int64_t>> first_wrong;
    std::optional<std::vector<int64_t>> first_non_finite;
};

struct RankResult {
    int32_t rank = 0;  // its world rank in the trace
    Outcome outcome = Outcome::clean;
    int64_t calls_done = 0;
    int64_t calls_failed = 0;
    int64_t calls_like_recorded = 0;
    int64_t calls_unlike_recorded = 0;
    std::vector<CallResult> calls;  // its first few failures, or else the call of most interest; may be empty
    int64_t messages_done = 0;      // sends and receives; they are not in `calls_done`, but in the other counts
};

// What issues the calls: MPI, or torch.distributed.
enum class Issuer : uint8_t { mpi, torch };

enum class Cause : uint8_t { none, program, library, replay };

struct Result {
    Outcome outcome = Outcome::clean;  // the gravest of any rank
    Cause cause = Cause::none;
    Issuer issuer = Issuer::mpi;
    bool cancelled = false;  // nothing else is set then
    std::string title;       // what was replayed
    std::string verdict;     // a sentence
    std::string library;     // "Open MPI v4.1.4"
    std::vector<RankResult> ranks;
    std::vector<std::string> changes;  // what `fixed` and the edits did, in sentences
    std::vector<std::string> notes;    // what was substituted or left out, whence the data came, the tolerance
    std::string job_output;            // the end of what the launcher and the ranks printed
    std::string trace_path;            // the replay's own trace, if one was asked for
};

struct RunOptions {
    std::optional<Issuer> issuer;
    std::string python;                 // for torch; empty for one on PATH
    std::string mpi;                    // one of available_mpis(); empty prefers the one that recorded the trace
    std::vector<std::string> launcher;  // "-n RANKS PROGRAM" is appended; empty for that MPI's own mpirun
    double timeout_s = 10;              // without progress
    std::string trace_path;             // records the replay itself there, replacing an earlier trace
    const std::atomic<bool>* cancel = nullptr;
    std::function<void(double fraction)> progress;
};

[[nodiscard]] std::vector<std::string> available_mpis();
// The one that the options name or imply. Otherwise MPI, unless none is installed and the calls are PyTorch's or
// NCCL's.
[[nodiscard]] Issuer issuer_for(const Plan& plan, const RunOptions& options);
// Returns once no process of the job is left. For before and after, run a plan made without `fixed` and one with.
[[nodiscard]] Result run(const Plan& plan, const RunOptions& options = {});
// Throws if the fix only works around the library, and the run without it did not show the library at fault.
void confirm_fix(const Plan& fixed, const Result& before);

// Safe to print to a terminal. `before` is the run without the fix, if there was one.
[[nodiscard]] std::string result_text(const Result& result, const Result* before = nullptr);
[[nodiscard]] std::string result_json(const Result& result, const Result* before = nullptr);

enum class Language : uint8_t { c, python };
// By the extension, .c or .py.
[[nodiscard]] Language language_of(std::string_view path);
// The source of a stand-alone program that makes the plan's calls. One in Python calls the options' issuer.
[[nodiscard]] std::string reproducer(const Plan& plan, Language language, const RunOptions& options = {});

}  // namespace lockstep::replay
