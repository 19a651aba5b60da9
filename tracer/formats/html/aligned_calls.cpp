#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/call_fields.hpp"
#include "analysis/device_queue.hpp"
#include "analysis/listing.hpp"
#include "analysis/losses.hpp"
#include "formats/html/parts.hpp"
#include "model/hash.hpp"
#include "model/text.hpp"

namespace lockstep::html {
namespace {

// The checker keeps more than these around a fault and at a lane's end, so no call is missing between them.
constexpr uint32_t columns_before = 24;
constexpr uint32_t columns_after = 3;
constexpr size_t most_rows_before = 5;
constexpr size_t most_lanes = 4;

// Members that made the same calls at the same lines.
struct SharedLane {
    std::vector<uint32_t> members;
    std::vector<int32_t> ranks;
    bool at_fault = false;
};

struct Cell {
    std::string_view look;
    Markup content;

    bool operator==(const Cell&) const = default;
};

// Adjacent columns that read the same.
struct Row {
    uint32_t first = 0;
    uint32_t last = 0;
    std::vector<Cell> cells;
};

class AlignedCalls {
public:
    AlignedCalls(const Excerpt& verdict, CommId id, uint32_t column, const Finding* finding)
        : trace_{verdict.trace},
          id_{id},
          comm_{trace_.comms[id]},
          alignment_{verdict.analysis.alignments[id]},
          finding_{finding},
          focus_{column},
          first_{column - std::min(column, columns_before)},
          end_{std::min(alignment_.columns(), column + 1 + columns_after)} {}

    Markup table() {
        std::vector<SharedLane> lanes = shared_lanes();
        if (lanes.empty()) return {};
        int64_t left_out = 0;
        for (; lanes.size() > most_lanes; lanes.pop_back()) left_out += std::ssize(lanes.back().ranks);
        std::ranges::stable_sort(lanes, {}, [](const SharedLane& lane) { return !lane.at_fault; });

        Markup head = element("td", Markup{}), body;
        for (const SharedLane& lane : lanes)
            head += element(lane.at_fault ? R"(th class="fault")" : "th", ranks_text(lane.ranks));
        for (const Row& row : rows_of(lanes)) body += row_markup(row);
        const Markup table = element(fmt::format(R"(table class="aligned lanes{}")", lanes.size()),
                                     element("thead", element("tr", head)) + element("tbody", body));
        return element(R"(div class="scroll")", table) +
               element(R"(p class="caveat")",
                       left_out == 0 ? "" : "Not shown: " + counted(left_out, "more rank") + ".");
    }

private:
    [[nodiscard]] bool is_lost(uint32_t member, uint32_t column) const {
        return call_may_be_lost(trace_, comm_, alignment_, member, column);
    }

    // Sizes may differ from rank to rank in a correct call, so only the finding's own groups part ranks by them.
    [[nodiscard]] uint64_t course_of(uint32_t member) const {
        uint64_t course = 0;
        for (uint32_t column = first_; column < end_; ++column) {
            const CallRef call = alignment_.call_at(trace_, member, column);
            if (!call) {
                course = hash_of(course, is_lost(member, column));
                continue;
            }
            const Fingerprint& arguments = trace_.fingerprint(call);
            const CallContext& context = trace_.context(call);
            course = hash_of(course, arguments.op, arguments.form, context.site, context.stack,
                             hash_text(unfinished_text(trace_, call)));
        }
        return course;
    }

    // The most telling first: the largest of the suspects and of the others, and then further ones in turns.
    [[nodiscard]] std::vector<SharedLane> shared_lanes() const {
        std::unordered_map<int32_t, size_t> group_of;
        for (size_t group = 0; finding_ != nullptr && group < finding_->groups.size(); ++group) {
            for (const int32_t rank : finding_->groups[group].ranks) group_of[rank] = group + 1;
        }
        std::unordered_map<uint64_t, size_t> indexes;
        std::vector<SharedLane> sides[2];
        for (uint32_t member = 0; member < comm_.members.size(); ++member) {
            const int32_t rank = comm_.members[member].world_rank;
            if (comm_.members[member].process == no_id) continue;
            const bool at_fault = finding_ != nullptr && std::ranges::binary_search(finding_->suspects, rank);
            std::vector<SharedLane>& side = sides[at_fault ? 0 : 1];
            const auto [index, is_new] =
                indexes.try_emplace(hash_of(course_of(member), group_of[rank], at_fault), side.size());
            if (is_new) side.push_back({.at_fault = at_fault});
            side[index->second].members.push_back(member);
            side[index->second].ranks.push_back(rank);
        }
        for (std::vector<SharedLane>& side : sides)
            std::ranges::stable_sort(side, {}, [](const SharedLane& lane) { return -std::ssize(lane.ranks); });
        std::vector<SharedLane> lanes;
        for (size_t turn = 0; turn < std::max(sides[0].size(), sides[1].size()); ++turn) {
            for (std::vector<SharedLane>& side : sides) {
                if (turn < side.size()) std::ranges::sort(lanes.emplace_back(std::move(side[turn])).ranks);
            }
        }
        return lanes;
    }

    [[nodiscard]] std::string arguments_text(CallRef call) const {
        std::string words;
        for (const std::string& cell : argument_cells(trace_, call, call_fields(trace_, call)))
            words += cell.empty() || words.empty() ? cell : " " + cell;
        return words;
    }

    [[nodiscard]] Cell cell_of(const SharedLane& lane, uint32_t column) const {
        const std::string_view look = finding_ == nullptr || column != focus_ ? "" : lane.at_fault ? "fault" : "met";
        const CallRef call = alignment_.call_at(trace_, lane.members.front(), column);
        if (!call) {
            return {look == "fault" ? "fault hole" : "hole",
                    text(is_lost(lane.members.front(), column) ? "not in the trace" : "no call")};
        }
        const std::string arguments = arguments_text(call);
        std::unordered_set<uint64_t> seen;
        const bool varies = std::ranges::any_of(lane.members, [&](uint32_t member) {
            const CallRef other = alignment_.call_at(trace_, member, column);
            const CallContext& context = trace_.context(other);
            return seen.insert(hash_of(context.fingerprint, context.label)).second &&
                   arguments_text(other) != arguments;
        });
        Markup content = element("b", call_fields(trace_, call)[Field::operation], Room::word) + text(" ") +
                         element("code", arguments, Room::word);
        if (varies) content += element("small", fmt::format("on rank {}; others differ", trace_.rank(call)));
        Path path = path_of(trace_, call);
        if (column != focus_ && path.callers.size() > 1) path.callers.resize(1);
        content += element("small", path.brief(), Room::word);
        return {look, content + element(R"(small class="open")", unfinished_text(trace_, call))};
    }

    [[nodiscard]] std::vector<Row> rows_of(const std::vector<SharedLane>& lanes) const {
        std::vector<Row> rows;
        for (uint32_t column = first_; column < end_; ++column) {
            std::vector<Cell> cells;
            cells.reserve(lanes.size());
            for (const SharedLane& lane : lanes) cells.push_back(cell_of(lane, column));
            if (column == focus_ && rows.size() > most_rows_before)
                rows.erase(rows.begin(), rows.end() - most_rows_before);
            if (rows.empty() || rows.back().cells != cells) rows.push_back({column, column, std::move(cells)});
            rows.back().last = column;
        }
        return rows;
    }

    [[nodiscard]] std::optional<int64_t> step_at(uint32_t column) const {
        for (uint32_t member = 0; member < comm_.members.size(); ++member) {
            if (const CallRef call = alignment_.call_at(trace_, member, column)) return trace_.step(call);
        }
        return std::nullopt;
    }

    [[nodiscard]] Markup row_markup(const Row& row) const {
        std::string number = column_number(trace_, id_, alignment_, row.first);
        if (row.last != row.first) number += "-" + column_number(trace_, id_, alignment_, row.last).substr(1);
        Markup label = text(number);
        if (const std::optional<int64_t> step = step_at(row.first); step && step == step_at(row.last))
            label += element("small", step_text(*step));
        Markup cells = element("th", label);
        // Where ranks agree, their cells are one.
        for (auto first = row.cells.begin(); first != row.cells.end();) {
            const auto end = std::find_if(first, row.cells.end(), [&](const Cell& cell) { return cell != *first; });
            cells += element(fmt::format(R"(td colspan="{}" class="{}")", end - first, first->look), first->content);
            first = end;
        }
        return element(finding_ != nullptr && row.first == focus_ ? R"(tr class="here")" : "tr", cells);
    }

    const Trace& trace_;
    const CommId id_;
    const Comm& comm_;
    const Alignment& alignment_;
    const Finding* const finding_;
    const uint32_t focus_, first_, end_;
};

}  // namespace

Markup aligned_calls(const Excerpt& verdict, CommId comm, uint32_t column, const Finding* finding) {
    return AlignedCalls{verdict, comm, column, finding}.table();
}

}  // namespace lockstep::html
