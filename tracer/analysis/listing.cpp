#include "analysis/listing.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "analysis/call_fields.hpp"
#include "analysis/device_queue.hpp"
#include "analysis/losses.hpp"
#include "analysis/text_table.hpp"
#include "model/error.hpp"
#include "model/hash.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

using Write = std::function<void(const std::string&)>;

std::vector<std::string> cells_of(const Trace& trace, CallRef call) {
    const CallFields fields = call_fields(trace, call);
    std::vector<std::string> cells = argument_cells(trace, call, fields);
    cells.insert(cells.begin(), fields[Field::operation]);
    cells.push_back(site_and_callers(trace, call));
    if (const std::string_view state = unfinished_text(trace, call); !state.empty())
        cells.back() += "  (" + std::string{state} + ")";
    return cells;
}

class CommListing {
public:
    CommListing(const Trace& trace, const Analysis& analysis, const ListingOptions& options, CommId id,
                const Write& write)
        : trace_{trace},
          options_{options},
          id_{id},
          comm_{trace.comms[id]},
          alignment_{analysis.alignments[id]},
          write_{write} {
        for (const Finding& finding : analysis.findings) {
            if (finding.comm == id && finding.follows == 0) findings_.try_emplace(finding.column, &finding);
        }
    }

    void write() {
        uint64_t repeated = 0;
        uint32_t first = no_id, last = no_id;
        for (ColumnReader reader{comm_, alignment_}; reader.next();) {
            const bool all_seqs = options_.seqs.first == 0 && options_.seqs.last == NumberRange{}.last;
            if (!all_seqs && !options_.seqs.contains(alignment_.seq_of(trace_, reader.column()))) continue;
            const uint64_t key = key_of(reader);
            if (first == no_id || key != repeated || !options_.fold_repeats) {
                if (first != no_id) add_rows(repeated, first, last);
                first = reader.column();
            }
            repeated = key;
            last = reader.column();
        }
        if (first != no_id) add_rows(repeated, first, last);
        flush();
        if (headed_) write_("\n");
    }

private:
    [[nodiscard]] uint64_t key_of(const ColumnReader& reader) const {
        uint64_t key = findings_.contains(reader.column()) ? reader.column() + 1 : 0;
        for (uint32_t member = 0; member < comm_.members.size(); ++member) {
            if (const CallRef call = reader.calls()[member]) {
                const Process& process = trace_.processes[call.process];
                key = hash_of(key, process.calls.context(call.index), process.calls.finished(call.index),
                              has_started(trace_, call), return_may_be_lost(process, call.index));
            } else {
                key = hash_of(key, is_lost(member, reader.column()));
            }
        }
        return key;
    }

    [[nodiscard]] bool is_lost(uint32_t member, uint32_t column) const {
        return comm_.members[member].process != no_id && call_may_be_lost(trace_, comm_, alignment_, member, column);
    }

    using Rows = std::vector<std::pair<std::vector<int32_t>, std::vector<std::string>>>;

    // A loop's columns come round again, and wording them costs far more than printing them.
    const Rows& rows_of(uint64_t key, uint32_t column) {
        constexpr size_t most_remembered = 1024;
        if (rows_by_key_.size() == most_remembered) rows_by_key_.clear();
        const auto [entry, added] = rows_by_key_.try_emplace(key);
        Rows& rows = entry->second;
        if (!added) return rows;
        std::map<std::vector<std::string>, std::vector<int32_t>> ranks_by_cells;
        for (uint32_t member = 0; member < comm_.members.size(); ++member) {
            const Member& who = comm_.members[member];
            if (who.process == no_id || !options_.has_rank(who.world_rank)) continue;
            const CallRef call = alignment_.call_at(trace_, member, column);
            const std::string absence = !call && is_lost(member, column) ? "not in the trace" : "no call";
            ranks_by_cells[call ? cells_of(trace_, call) : std::vector{absence}].push_back(who.world_rank);
        }
        for (auto& [cells, ranks] : ranks_by_cells) std::ranges::sort(rows.emplace_back(std::move(ranks), cells).first);
        std::ranges::sort(rows);
        return rows;
    }

    [[nodiscard]] std::optional<int64_t> step_at(uint32_t column) const {
        for (uint32_t member = 0; member < comm_.members.size(); ++member) {
            const bool is_shown = options_.has_rank(comm_.members[member].world_rank);
            if (const CallRef call = is_shown ? alignment_.call_at(trace_, member, column) : CallRef{})
                return trace_.step(call);
        }
        return std::nullopt;
    }

    [[nodiscard]] std::string steps_text(uint32_t first, uint32_t last) const {
        const std::optional<int64_t> from = step_at(first), to = step_at(last);
        if (!from || !to) return "";
        return from == to ? step_text(*from) : "steps " + std::to_string(*from) + "-" + std::to_string(*to);
    }

    void add_rows(uint64_t key, uint32_t first, uint32_t last) {
        constexpr size_t rows_at_once = 2000;
        std::string number = column_number(trace_, id_, alignment_, first);
        if (last != first && alignment_.seq_of(trace_, first) == alignment_.seq_of(trace_, last)) {
            number += " x" + std::to_string(last - first + 1);
        } else if (last != first) {
            number += "-" + column_number(trace_, id_, alignment_, last).substr(1);
        }
        std::string steps = steps_text(first, last);
        const auto finding = findings_.find(first);
        for (const auto& [ranks, shared_cells] : rows_of(key, first)) {
            std::vector<std::string> cells = shared_cells;
            const bool suspect =
                finding != findings_.end() && std::ranges::binary_search(finding->second->suspects, ranks.front());
            if (suspect) cells.back() += "  <- " + std::string{kind_name(finding->second->kind)};
            cells.insert(cells.begin(), {std::exchange(number, ""), std::exchange(steps, ""), ranks_text(ranks)});
            table_.add(std::move(cells), !suspect                                       ? ""
                                         : finding->second->severity == Severity::error ? "1;31"
                                                                                        : "1;33");
            ++rows_;
        }
        if (rows_ >= rows_at_once) flush();
    }

    void flush() {
        if (std::exchange(rows_, 0) == 0) return;
        if (!std::exchange(headed_, true)) write_(styled(printable(heading()), "1", options_.colour) + "\n");
        write_(std::exchange(table_, TextTable{}).text("  ", options_.colour));
    }

    [[nodiscard]] std::string heading() const {
        std::vector<int32_t> ranks;
        for (const Member& member : comm_.members) {
            if (member.world_rank != unknown_rank) ranks.push_back(member.world_rank);
        }
        std::ranges::sort(ranks);
        return comm_.title() + " (" + ranks_text(ranks) +
               (comm_.world > 0 ? " of world " + std::to_string(comm_.world) : "") +
               (comm_.site == no_id ? "" : ", made" + at_site(trace_, comm_.site)) + ")";
    }

    const Trace& trace_;
    const ListingOptions& options_;
    CommId id_;
    const Comm& comm_;
    const Alignment& alignment_;
    const Write& write_;
    std::map<uint32_t, const Finding*> findings_;  // by column
    std::unordered_map<uint64_t, Rows> rows_by_key_;
    TextTable table_;
    size_t rows_ = 0;
    bool headed_ = false;
};

using RanksByCells = std::map<std::vector<std::string>, std::set<int32_t>>;

void note_calls_on_no_comm(const Trace& trace, const ListingOptions& options, RanksByCells& ranks_by_cells) {
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const Process& process = trace.processes[id];
        std::vector<bool> listed(process.contexts.size());
        for (CallRef call{id, 0}; call.index < process.calls.size() && options.has_rank(process.rank); ++call.index) {
            if (trace.context(call).comm != no_id || listed[process.calls.context(call.index)]) continue;
            listed[process.calls.context(call.index)] = true;
            ranks_by_cells[cells_of(trace, call)].insert(process.rank);
        }
    }
}

void write_calls_on_no_comm(const RanksByCells& ranks_by_cells, const ListingOptions& options, const Write& write) {
    TextTable table;
    for (const auto& [call_cells, ranks] : ranks_by_cells) {
        std::vector<std::string> cells = call_cells;
        cells.insert(cells.begin(), ranks_text(std::vector<int32_t>{ranks.begin(), ranks.end()}));
        table.add(std::move(cells));
    }
    if (!ranks_by_cells.empty())
        write(styled("On no communicator", "1", options.colour) + "\n" + table.text("  ", options.colour) + "\n");
}

void write_endings(const Trace& trace, const ListingOptions& options, const Write& write) {
    std::map<std::pair<int32_t, std::string>, std::vector<int32_t>> ranks_by_ending;
    for (const Process& process : trace.processes) {
        if (options.has_rank(process.rank))
            ranks_by_ending[{process.world, ending_text(process.ending)}].push_back(process.rank);
    }
    for (auto& [ending, ranks] : ranks_by_ending) {
        std::ranges::sort(ranks);
        write(ranks_text(ranks) + (ending.first > 0 ? " of world " + std::to_string(ending.first) : "") + ": " +
              ending.second + "\n");
    }
}

// `named` holds the numbers of the communicators that the options name, as far as those are known.
bool may_have_wanted_calls(const std::map<int64_t, NumberSet::Run>& seqs, const ListingOptions& options,
                           const std::set<int64_t>& named) {
    return seqs.empty() || std::ranges::any_of(seqs, [&](const auto& entry) {
               const auto& [comm, run] = entry;
               if (comm == Page::no_comm) return options.comm.empty();
               return (named.empty() || named.contains(comm)) && run.first <= options.seqs.last &&
                      options.seqs.first < run.end;
           });
}

}  // namespace

bool ListingOptions::has_rank(int32_t rank) const {
    return ranks.empty() || std::ranges::any_of(ranks, [&](NumberRange range) { return range.contains(rank); });
}

std::string_view unfinished_text(const Trace& trace, CallRef call) {
    const Process& process = trace.processes[call.process];
    if (!process.exits_known || trace.exit_ns(call)) return "";
    if (return_may_be_lost(process, call.index)) return "no return in the trace";
    if (!trace.followed(call)) return "never returned";
    return has_started(trace, call) ? "started, not finished" : "queued, not finished";
}

std::string column_number(const Trace& trace, CommId comm, const Alignment& alignment, uint32_t column) {
    const int64_t seq = alignment.seq_of(trace, column);
    const auto shares_number = [&](uint32_t earlier) {
        for (uint32_t member = 0; member < trace.comms[comm].members.size(); ++member) {
            const CallRef call = alignment.call_at(trace, member, earlier);
            if (call)
                return trace.context(call).nesting == Nesting::composite && alignment.seq_of(trace, earlier) == seq;
        }
        return false;
    };
    // A loop may make millions in a row, so the first is found in widening and then narrowing steps.
    uint32_t first = column;
    uint32_t step = 1;
    for (; step <= first && shares_number(first - step); step *= 2) first -= step;
    while ((step /= 2) > 0) first -= step <= first && shares_number(first - step) ? step : 0;
    return "#" + std::to_string(seq) + (first == column ? "" : "." + std::to_string(column - first));
}

void write_listing(const CheckedRun& run, const ListingOptions& options, const Write& write) {
    std::set<int64_t> named;
    for (const Comm& comm : run.verdict()->trace.comms) {
        if (comm.name == options.comm) named.insert(comm.number);
    }
    bool found = options.comm.empty() || !named.empty();
    RanksByCells on_no_comm;
    for (size_t index = 0; index < run.page_count(); ++index) {
        if (!may_have_wanted_calls(run.seqs_in(index), options, named)) continue;
        const std::shared_ptr<const Excerpt> page = run.page(index);
        for (CommId id = 0; id < page->trace.comms.size(); ++id) {
            if (!options.comm.empty() && options.comm != page->trace.comms[id].name) continue;
            CommListing{page->trace, page->analysis, options, id, write}.write();
            found = true;
        }
        if (options.comm.empty()) note_calls_on_no_comm(page->trace, options, on_no_comm);
    }
    if (!found) throw Error{"the trace has no communicator named \"" + options.comm + "\"; lockstep stats lists them"};
    write_calls_on_no_comm(on_no_comm, options, write);
    write_endings(run.verdict()->trace, options, write);
}

}  // namespace lockstep
