#include "viewer/state/sheet.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "analysis/thresholds.hpp"
#include "model/hash.hpp"
#include "viewer/state/call_text.hpp"
#include "viewer/state/columns.hpp"
#include "viewer/state/landmarks.hpp"

namespace lockstep::viewer {
namespace {

// A cheap running hash, for the loops that see every call.
constexpr uint64_t chain(uint64_t state, uint64_t value) {
    return ((state ^ value) * 0x9e3779b97f4a7c15) ^ (state >> 29);
}

// A node is a column of an Alignment, or a call on no communicator. A route is the nodes that a process goes through.
// Most processes of a job have the same route, so only distinct ones are kept and walked.
class SheetBuilder {
public:
    SheetBuilder(const Run& run, Sheet& sheet) : run_{run}, trace_{run.trace}, sheet_{sheet} {
        memberships_.resize(trace_.processes.size());
        for (CommId comm = 0; comm < trace_.comms.size(); ++comm) {
            first_node_.push_back(static_cast<uint32_t>(nodes_.size()));
            nodes_.resize(nodes_.size() + run.analysis.alignments[comm].columns());
            const std::vector<Member>& members = trace_.comms[comm].members;
            for (uint32_t member = 0; member < members.size(); ++member) {
                if (members[member].process != no_id) memberships_[members[member].process].emplace_back(comm, member);
            }
        }
        arguments_.resize(trace_.fingerprints.size());
        // Ranks of a running job are never at the same call, so they are compared as far as all have come.
        for (const Process& process : trace_.processes) {
            if (run.running && run.part.is_last()) compared_calls_ = std::min(compared_calls_, process.calls.size());
        }
    }

    void build() {
        sheet_.rows.resize(trace_.processes.size());
        route_of_.resize(trace_.processes.size(), no_id);
        for (ProcessId process = 0; process < trace_.processes.size(); ++process) add_process(process);
        const std::vector<uint32_t> column_of = assign_columns(route_nodes_, static_cast<uint32_t>(nodes_.size()));
        describe_columns(column_of);
        fill_rows(column_of);
    }

private:
    struct Node {
        CallRef call;
        uint32_t arguments = 0;
        bool by_suspect = true;
        bool varies = false;
    };
    struct ContextFacts {
        bool shown = false;
        uint32_t arguments = 0;
        uint64_t operation_and_site = 0;
    };

    uint32_t arguments_of(FingerprintId id) {
        if (arguments_[id] == 0) arguments_[id] = hash_text(arguments_text(trace_.fingerprints[id])) | 1;
        return arguments_[id];
    }

    [[nodiscard]] uint32_t node_of(CallRef call) const {
        const uint32_t column = run_.comm_column_of(call);
        return column == no_id ? no_id : first_node_[trace_.context(call).comm] + column;
    }

    void find_nodes(ProcessId process) {
        node_at_.assign(trace_.processes[process].calls.size(), no_id);
        for (const auto& [comm, member] : memberships_[process]) {
            const std::span<const CallIndex> calls = trace_.comms[comm].members[member].calls.calls();
            for (const Alignment::Segment& segment : run_.analysis.alignments[comm].row(member)) {
                for (uint32_t step = 0; step < segment.length; ++step) {
                    node_at_[calls[segment.position + step]] = first_node_[comm] + segment.column + step;
                }
            }
        }
    }

    // The process's first call after a hole in its row, or no_id.
    [[nodiscard]] CallIndex call_after_hole(ProcessId process, CallRef peers_call) const {
        const CommId comm = trace_.context(peers_call).comm;
        const auto membership = std::ranges::lower_bound(memberships_[process], std::pair{comm, 0U});
        const std::vector<Alignment::Segment>& row = run_.analysis.alignments[comm].row(membership->second);
        const auto next =
            std::ranges::upper_bound(row, run_.comm_column_of(peers_call), {}, &Alignment::Segment::column);
        return next == row.end() ? no_id : trace_.comms[comm].members[membership->second].calls.calls()[next->position];
    }

    void add_process(ProcessId id) {
        const Process& process = trace_.processes[id];
        Row& row = sheet_.rows[id];
        const CommId only = sheet_.filter.only_comm(trace_);
        row.shown = sheet_.sieve.passes(process) &&
                    (only == no_id ||
                     std::ranges::binary_search(memberships_[id], only, {}, &std::pair<CommId, uint32_t>::first));
        if (!row.shown) return;

        find_nodes(id);
        std::vector<CallIndex> marked_calls;
        std::vector<std::pair<CallIndex, uint32_t>> holes;  // the call after each, and its node
        for (const Mark& mark : run_.marks[id]) {
            if (!sheet_.sieve.passes(trace_.context(mark.call))) continue;
            row.marks.push_back(mark);
            if (mark.kind != MarkKind::missing) {
                marked_calls.push_back(mark.call.index);
                continue;
            }
            const uint32_t node = node_of(mark.call);
            holes.emplace_back(call_after_hole(id, mark.call), node);
            if (!nodes_[node].call) nodes_[node].call = mark.call;
        }
        std::ranges::sort(marked_calls);
        std::ranges::sort(holes);
        trace_route(id, marked_calls, holes);
        // Columns are not assigned yet, so Mark::column holds the node until fill_rows replaces it.
        for (Mark& mark : row.marks) {
            mark.column = mark.kind == MarkKind::missing ? node_of(mark.call) : node_at_[mark.call.index];
        }
        std::erase_if(row.marks, [](const Mark& mark) { return mark.column == no_id; });
    }

    void trace_route(ProcessId id, const std::vector<CallIndex>& marked_calls,
                     const std::vector<std::pair<CallIndex, uint32_t>>& holes) {
        const Process& process = trace_.processes[id];
        std::vector<ContextFacts> contexts;
        contexts.reserve(process.contexts.size());
        for (const CallContext& context : process.contexts) {
            const Fingerprint& call = trace_.fingerprints[context.fingerprint];
            contexts.push_back({context.nesting != Nesting::part && sheet_.sieve.passes(context),
                                arguments_of(context.fingerprint),
                                hash_of(call.op, call.form, context.site, context.stack)});
        }

        steps_.clear();
        calls_.clear();
        uint64_t route = 1;
        uint64_t behaviour = 0;
        const auto step = [&](uint32_t node, CallIndex call) {
            steps_.push_back(node);
            calls_.push_back(call);
            route = chain(route, uint64_t{node} << 32 | call);
        };
        const bool suspect = !run_.marks[id].empty();
        auto hole = holes.begin();
        auto marked = marked_calls.begin();
        for (CallIndex call = 0; call < process.calls.size(); ++call) {
            for (; hole != holes.end() && hole->first == call; ++hole) step(hole->second, no_id);
            const bool is_marked = marked != marked_calls.end() && *marked == call;
            if (is_marked) ++marked;
            const ContextFacts& facts = contexts[process.calls.context(call)];
            if (!facts.shown) continue;
            if (node_at_[call] == no_id) {
                node_at_[call] = static_cast<uint32_t>(nodes_.size());
                nodes_.emplace_back();
            }
            step(node_at_[call], call);
            if (call < compared_calls_)
                behaviour = chain(behaviour, facts.operation_and_site + (is_marked ? facts.arguments : 0));

            Node& node = nodes_[node_at_[call]];
            if (!node.call || (node.by_suspect && !suspect)) {
                node.call = {id, call};
                node.by_suspect = suspect;
            }
            if (is_marked) continue;
            node.varies |= node.arguments != 0 && node.arguments != facts.arguments;
            node.arguments = facts.arguments;
        }
        for (; hole != holes.end(); ++hole) step(hole->second, no_id);

        sheet_.rows[id].behaviour = behaviour;
        const auto [known, is_new] = routes_.try_emplace(route, route_nodes_.size());
        route_of_[id] = known->second;
        if (!is_new) return;
        route_nodes_.push_back(steps_);
        route_calls_.push_back(calls_);
    }

    void describe_columns(const std::vector<uint32_t>& column_of) {
        std::vector<uint32_t> arguments;
        for (uint32_t id = 0; id < nodes_.size(); ++id) {
            const uint32_t index = column_of[id];
            if (index == no_id) continue;
            if (index >= sheet_.columns.size()) {
                sheet_.columns.resize(index + 1);
                arguments.resize(index + 1);
            }
            const Node& node = nodes_[id];
            Column& column = sheet_.columns[index];
            if (!column.call) column.call = node.call;
            const bool on_a_comm = trace_.context(node.call).comm != no_id;
            if (on_a_comm && column.comms < std::numeric_limits<uint16_t>::max()) ++column.comms;
            if (node.arguments == 0) continue;
            column.varies |= node.varies || (arguments[index] != 0 && arguments[index] != node.arguments);
            arguments[index] = node.arguments;
        }
    }

    // Returns each route's index in the sheet's distinct cells.
    std::vector<size_t> make_cells(const std::vector<uint32_t>& column_of) {
        std::unordered_map<uint64_t, size_t> distinct;
        std::vector<size_t> cells_of;
        std::vector<Cell> cells;
        for (size_t route = 0; route < route_nodes_.size(); ++route) {
            const std::vector<uint32_t> nodes = std::move(route_nodes_[route]);
            const std::vector<CallIndex> calls = std::move(route_calls_[route]);
            cells.clear();
            uint64_t content = 1;  // not 0, which a first call in the first column would leave as it is
            uint64_t layout = 0;
            for (size_t step = 0; step < nodes.size(); ++step) {
                if (calls[step] == no_id) continue;
                cells.push_back({column_of[nodes[step]], calls[step]});
                content = chain(content, uint64_t{cells.back().column} << 32 | calls[step]);
                if (calls[step] < compared_calls_) layout = chain(layout, cells.back().column + 1);
            }
            if (!std::ranges::is_sorted(cells, {}, &Cell::column)) std::ranges::sort(cells, {}, &Cell::column);
            const auto [known, is_new] = distinct.try_emplace(content, sheet_.distinct_cells.size());
            if (is_new) sheet_.distinct_cells.push_back(cells);
            cells_of.push_back(known->second);
            layouts_.push_back(layout);
        }
        return cells_of;
    }

    // Processes share a lane only if they ended alike, wait alike and have the same blame.
    [[nodiscard]] uint64_t fate_of(ProcessId id) const {
        const Process& process = trace_.processes[id];
        const Standing& standing = run_.standing(id);
        const bool held_up = standing.blocked && (!run_.running || standing.for_ns >= threshold::noticeable_wait_ns);
        return hash_of(process.world, process.ending.kind, process.ending.code, run_.blame[id], held_up,
                       held_up ? standing.site : no_id);
    }

    void fill_rows(const std::vector<uint32_t>& column_of) {
        const std::vector<size_t> cells_of = make_cells(column_of);
        std::vector<bool> has_mark(sheet_.columns.size());
        for (ProcessId id = 0; id < sheet_.rows.size(); ++id) {
            Row& row = sheet_.rows[id];
            if (!row.shown) continue;
            row.cells = sheet_.distinct_cells[cells_of[route_of_[id]]];
            row.behaviour = hash_of(row.behaviour, layouts_[route_of_[id]], fate_of(id));
            for (Mark& mark : row.marks) mark.column = column_of[mark.column];
            std::ranges::sort(row.marks, {}, &Mark::column);
            for (const Mark& mark : row.marks) {
                row.behaviour = hash_of(row.behaviour, mark.column, mark.kind, mark.finding);
                has_mark[mark.column] = true;
                int32_t& first = sheet_.columns[mark.column].finding;
                if (mark.finding != 0 && (first == 0 || mark.finding < first)) first = mark.finding;
            }
        }
        for (uint32_t column = 0; column < has_mark.size(); ++column) {
            if (has_mark[column]) sheet_.marked_columns.push_back(column);
        }
    }

    const Run& run_;
    const Trace& trace_;
    Sheet& sheet_;
    CallIndex compared_calls_ = no_id;
    std::vector<std::vector<std::pair<CommId, uint32_t>>> memberships_;  // by ProcessId, ascending
    std::vector<uint32_t> first_node_;                                   // by CommId
    std::vector<uint32_t> arguments_;                                    // by FingerprintId: a hash, never 0
    std::vector<Node> nodes_;

    std::unordered_map<uint64_t, uint32_t> routes_;
    std::vector<std::vector<uint32_t>> route_nodes_;
    std::vector<std::vector<CallIndex>> route_calls_;  // no_id at a hole
    std::vector<uint64_t> layouts_;
    std::vector<uint32_t> route_of_;  // by ProcessId

    // Of the process at hand.
    std::vector<uint32_t> node_at_;
    std::vector<uint32_t> steps_;
    std::vector<CallIndex> calls_;
};

}  // namespace

const Cell* Row::cell_at(uint32_t column) const {
    const auto found = std::ranges::lower_bound(cells, column, {}, &Cell::column);
    return found != cells.end() && found->column == column ? &*found : nullptr;
}

const Mark* Row::mark_at(uint32_t column) const {
    const auto found = std::ranges::lower_bound(marks, column, {}, &Mark::column);
    return found != marks.end() && found->column == column ? &*found : nullptr;
}

uint32_t Row::column_of(CallIndex call) const {
    // Cells are in the order of their calls too, unless ranks disagreed on the order of their communicators.
    auto found = std::partition_point(cells.begin(), cells.end(), [&](const Cell& cell) { return cell.call < call; });
    if (found == cells.end() || found->call != call) found = std::ranges::find(cells, call, &Cell::call);
    return found == cells.end() ? no_id : found->column;
}

uint32_t Row::column_from(CallIndex call) const {
    const auto next = std::ranges::lower_bound(cells, call, {}, &Cell::call);
    return next == cells.end() ? no_id : next->column;
}

Sheet::Sheet(const Run& run, const Filter& chosen) : filter{chosen}, sieve{run.trace, chosen} {
    SheetBuilder{run, *this}.build();
    landmarks = std::make_shared<Landmarks>(run, *this);
}

}  // namespace lockstep::viewer
