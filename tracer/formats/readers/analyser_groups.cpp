// Rebuilds each rank's call from what fr_trace says. Its "culprits" are whoever differs from the first rank that it
// read, so the checks look for the odd one out afresh.
#include <algorithm>
#include <numeric>

#include "formats/readers/analyser_text.hpp"
#include "formats/readers/scanner.hpp"
#include "formats/readers/torch_calls.hpp"

namespace lockstep::formats {
namespace {

constexpr std::string_view culprit_mark = "Culprit rank";

// From "{0, 1, 2}". Empty if that is cut off or damaged.
std::vector<int32_t> ranks_in(std::string_view text) {
    Scanner scanner{text};
    std::set<int32_t> ranks;
    if (!scanner.take("{")) return {};
    while (const std::optional<int64_t> rank = scanner.number()) {
        if (*rank >= most_ranks) return {};
        ranks.insert(static_cast<int32_t>(*rank));
        scanner.take(",");
    }
    return scanner.take("}") ? std::vector(ranks.begin(), ranks.end()) : std::vector<int32_t>{};
}

// Empty if the words are not there.
std::string_view behind(std::string_view text, std::string_view words) {
    Scanner scanner{text};
    return scanner.skip_past(words) ? scanner.rest() : "";
}

// One rank's entry, in the analyser's spelling.
struct Entry {
    std::string_view operation;
    std::string_view input_sizes;
    std::string_view output_sizes;
    std::string_view dtype;
    std::string_view state;

    [[nodiscard]] Fingerprint fingerprint() const {
        const auto side = [&](std::string_view sizes) {
            return joined_buffer(printed_shapes(sizes).value_or(std::vector<std::vector<int64_t>>{}),
                                 torch_dtype(dtype));
        };
        return torch_fingerprint(torch_op(operation), side(input_sizes), side(output_sizes));
    }
};

// The analyser stops at the first difference, so what it compares after that is unknown.
Entry entry_of_culprit(Entry entry, std::string_view complaint) {
    if (const std::string_view type = behind(complaint, "found collective type: '"); !type.empty())
        return {.operation = Scanner{type}.word(), .state = entry.state};
    if (const std::string_view sizes = behind(complaint, "found input sizes: '"); !sizes.empty())
        return {.operation = entry.operation, .input_sizes = sizes, .state = entry.state};
    if (const std::string_view sizes = behind(complaint, "found output sizes: '"); !sizes.empty())
        entry.output_sizes = sizes;
    if (const std::string_view dtypes = behind(complaint, "found dtype:"); !dtypes.empty())
        entry.dtype = Scanner{behind(dtypes, "/{'")}.word();
    if (const std::string_view state = behind(complaint, "found state: '"); !state.empty())
        entry.state = Scanner{state}.word();
    return entry;
}

std::map<int32_t, std::string_view> complaints_in(std::string_view text) {
    std::map<int32_t, std::string_view> complaints;
    while (!(text = behind(text, culprit_mark)).empty()) {
        Scanner scanner{text.substr(0, text.find(culprit_mark))};
        const std::optional<int64_t> rank = scanner.number();
        std::string_view complaint = scanner.take(";") ? scanner.rest() : "";
        take_trailing(complaint, ", ");
        if (rank && *rank < most_ranks && !complaint.empty())
            complaints[static_cast<int32_t>(*rank)] = complaint.substr(0, most_name_bytes);
    }
    return complaints;
}

class Matcher {
public:
    Matcher() {
        run_.source = "fr_trace's report";
        run_.notes.emplace_back(
            "fr_trace prints only the calls that it could not match, each with one rank's stack. The dumps themselves "
            "show more.");
    }

    void add(const AnalysedCall& call) {
        const std::vector<int32_t> missing = ranks_in(call.field("missing ranks:"));
        const std::map<int32_t, std::string_view> complaints = complaints_in(call.field("error msg:"));
        const Entry expected{.operation = operation_in(call.field("collective:")),
                             .input_sizes = call.field("input sizes:"),
                             .output_sizes = call.field("output sizes:"),
                             .dtype = Scanner{behind(call.field("error msg:"), "Expected dtypes: '{'")}.word(),
                             .state = Scanner{call.field("collective state:")}.word()};
        const std::string totals = totals_of(call);
        // It looks for a send's partner on every member of the group, and so finds fault with correct ones.
        if (is_transfer(expected.operation)) return;
        const bool tells_fault = !missing.empty() || !complaints.empty() || !totals.empty();
        const std::optional<uint32_t> group = tells_fault ? group_of(call) : std::nullopt;
        if (!group) {
            ++unreadable_;
            return;
        }
        const Descriptions::Id usual = describe(expected, call.stack);
        for (const int32_t rank : run_.groups[*group].ranks) {
            LoggedRank& logged = run_.ranks[rank];
            logged.process.library = "PyTorch";
            if (std::ranges::binary_search(missing, rank)) continue;
            const auto complaint = complaints.find(rank);
            const Entry entry =
                complaint == complaints.end() ? expected : entry_of_culprit(expected, complaint->second);
            const bool finished = entry.state == "completed";
            const Descriptions::Id own = complaint == complaints.end() ? usual : describe(entry, {});
            calls_[rank].try_emplace({*group, call.seq}, LoggedCall{.group = *group,
                                                                    .description = own,
                                                                    .seq = call.seq,
                                                                    .exit_unix_ns = finished ? at_some_time : 0,
                                                                    .queued = !finished});
            if (++call_count_ > most_group_members)
                throw LimitExceeded{"fr_trace's report names too many calls; import the dumps instead"};
            if (!totals.empty()) {
                logged.errors[{*group, call.seq}] = {
                    .error_class = ErrorClass::truncated, .code = unknown_rank, .text = totals};
            } else if (complaint != complaints.end() && is_unexplained(expected, entry, complaint->second)) {
                logged.errors[{*group, call.seq}] = {.error_class = ErrorClass::argument,
                                                     .code = unknown_rank,
                                                     .text = "fr_trace reports:" + std::string{complaint->second}};
            }
        }
    }

    LoggedRun finish() && {
        for (const auto& [rank, calls] : calls_) {
            for (const auto& [key, call] : calls) run_.ranks[rank].calls.push_back(call);
        }
        if (unreadable_ > 0) {
            run_.gaps.push_back({GapKind::untraced, std::to_string(unreadable_) +
                                                        " of the faults that fr_trace reports were left out, as their "
                                                        "lines are incomplete."});
        }
        return std::move(run_);
    }

private:
    static std::string totals_of(const AnalysedCall& call) {
        const std::optional<int64_t> sent = Scanner{call.field("total input numel:")}.number();
        const std::optional<int64_t> expected = Scanner{call.field("total output numel:")}.number();
        if (!sent || !expected) return "";
        return "fr_trace reports that the ranks send " + std::to_string(*sent) + " elements in all, and expect " +
               std::to_string(*expected) + ".";
    }

    // Whether the checks would see no difference. A rooted call's sides differ by right.
    static bool is_unexplained(const Entry& expected, const Entry& entry, std::string_view complaint) {
        const Fingerprint own = entry.fingerprint();
        const bool by_right = contains(complaint, "output sizes") && (own.op == Op::scatter || own.op == Op::gather);
        return own.identity() == expected.fingerprint().identity() && !contains(complaint, "STATE_MISMATCH") &&
               !by_right;
    }

    Descriptions::Id describe(const Entry& entry, const std::vector<Site>& stack) {
        CallDescription description{.fingerprint = entry.fingerprint()};
        set_stack(description, stack);
        return run_.descriptions.add(std::move(description));
    }

    // From "0:default_pg", or "3" for a group without a description.
    std::optional<uint32_t> group_of(const AnalysedCall& call) {
        Scanner scanner{call.field("group info:")};
        const std::string name{scanner.word()};
        const std::string purpose{scanner.take(":") ? scanner.word() : ""};
        std::vector<int32_t> members = ranks_in(call.field("expected ranks:"));
        const std::optional<int64_t> size = Scanner{call.field("world size:")}.number();
        if (members.empty() && name == default_torch_name && size > 0 && size <= most_ranks) {
            members.resize(*size);
            std::iota(members.begin(), members.end(), 0);
        }
        if (members.empty() || name.empty()) return std::nullopt;
        run_.world_size = std::max(run_.world_size, members.back() + 1);
        const auto [known, added] = groups_.try_emplace({name, members});
        if (added) known->second = run_.add_torch_group(name, purpose, std::move(members));
        return known->second;
    }

    LoggedRun run_;
    std::map<std::pair<std::string, std::vector<int32_t>>, uint32_t> groups_;
    std::map<int32_t, std::map<std::pair<uint32_t, int64_t>, LoggedCall>> calls_;
    size_t call_count_ = 0;
    int64_t unreadable_ = 0;
};

}  // namespace

LoggedRun match_analysed_calls(const std::vector<AnalysedCall>& calls) {
    Matcher matcher;
    for (const AnalysedCall& call : calls) matcher.add(call);
    return std::move(matcher).finish();
}

}  // namespace lockstep::formats
