#include "analysis/checker/settling.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "analysis/checker/needs.hpp"
#include "analysis/checks/non_finite.hpp"
#include "analysis/checks/turns.hpp"
#include "analysis/inquiry.hpp"
#include "analysis/losses.hpp"
#include "analysis/thresholds.hpp"
#include "model/back_ends.hpp"

namespace lockstep {
namespace {

// As in CheckerState.
enum class Status : uint8_t { unjudged, judged, forgotten };

// A communicator that has ended is judged to its last call. A retiring one is then forgotten, unless something needs
// it.
enum class CommEnding : uint8_t { none, remembered, retiring };

class Settling {
public:
    Settling(const Evidence& evidence, CheckerState& state, const std::vector<CallNumber>& first_new)
        : evidence_{evidence},
          trace_{evidence.trace},
          state_{state},
          first_new_{first_new},
          judged_(trace_.comms.size()),
          ends_(trace_.comms.size()),
          has_unjudged_fault_(trace_.comms.size()) {
        for (const Process& process : trace_.processes) statuses_.emplace_back(process.calls.size());
    }

    // It reads the state to the end, through the evidence, and so changes it last.
    void run(Casebook book, const CallSet& selected) {
        const std::vector<NumberSet> unfinished = unfinished_columns();
        find_ended_comms(unfinished);
        for (CommId comm = 0; comm < trace_.comms.size(); ++comm) judge_columns(comm, unfinished[comm]);
        for (ProcessId process = 0; process < trace_.processes.size(); ++process) judge_loose_calls(process);

        std::map<FaultKey, int64_t> counts;
        const std::vector<Occurrence> counted = count_faults(book.tallies(), counts);
        const std::vector<Case> cases = book.take();
        Needs needs{evidence_, cases, book.tallies(), counted};
        keep_non_finite_history(cases, needs);
        const std::vector<NumberSet> forgotten = forget_columns(needs);
        for (ProcessId process = 0; process < trace_.processes.size(); ++process) forget_loose_calls(process, needs);

        state_.counts = std::move(counts);
        state_.totals.add(trace_, evidence_.analysis, forgotten);
        state_.totals.merge_comms(state_.retired_comms, threshold::listed_freed_comms);
        store_statuses(selected);
        store_shown_calls(cases);
    }

private:
    [[nodiscard]] Status& status(CallRef call) { return statuses_[call.process][call.index]; }
    [[nodiscard]] bool was_judged(CallRef call) const {
        return state_.has_judged(call.process, evidence_.process(call).number_of(call.index));
    }
    [[nodiscard]] bool is_new(CallRef call) const {
        return call.process >= first_new_.size() ||
               evidence_.process(call).number_of(call.index) >= first_new_[call.process];
    }
    [[nodiscard]] const Alignment& alignment(CommId comm) const { return evidence_.analysis.alignments[comm]; }

    void set_status(CommId comm, const NumberSet& columns, Status wanted) {
        for (ColumnReader reader{trace_.comms[comm], alignment(comm), columns}; reader.next();) {
            for (const CallRef call : reader.calls()) {
                if (call) status(call) = wanted;
            }
        }
    }

    [[nodiscard]] bool may_yet_return(CallRef call) const {
        const Process& process = evidence_.process(call);
        return !process.calls.finished(call.index) && !return_may_be_lost(process, call.index);
    }

    [[nodiscard]] bool awaits_checksums(CallRef call) const {
        const CallDetail* const detail = evidence_.process(call).details.empty() ? nullptr : trace_.detail(call);
        return detail && detail->payload && detail->payload->incomplete;
    }

    // An MPI call must complete, however late. Other libraries let a program drop its handle, so there only the recent
    // calls are waited for. A host may be far ahead of its device.
    [[nodiscard]] std::vector<NumberSet> unfinished_columns() const {
        std::vector<std::vector<uint32_t>> found(trace_.comms.size());
        for (ProcessId id = 0; id < trace_.processes.size(); ++id) {
            const Process& process = trace_.processes[id];
            for (CallRef call{id, 0}; process.exits_known && call.index < process.calls.size(); ++call.index) {
                if ((!may_yet_return(call) && !awaits_checksums(call)) || trace_.context(call).comm == no_id) continue;
                const CommId comm = trace_.context(call).comm;
                const uint32_t column = alignment(comm).column_of(trace_, call);
                if (column == no_id) continue;
                const uint32_t age = alignment(comm).columns() - column;
                const int32_t members = trace_.comms[comm].size();
                const uint32_t patience = trace_.followed(call) ? threshold::longest_lag_columns(members)
                                                                : threshold::window_columns(members);
                if (back_end_of(trace_.fingerprint(call)).has_requests || age <= patience)
                    found[comm].push_back(column);
            }
        }
        std::vector<NumberSet> columns(found.size());
        for (CommId comm = 0; comm < found.size(); ++comm) {
            std::ranges::sort(found[comm]);
            for (const uint32_t column : found[comm]) columns[comm].add(column);
        }
        return columns;
    }

    [[nodiscard]] bool is_freed(CommId id) const {
        const Comm& comm = trace_.comms[id];
        const std::vector<LaneBounds>& lanes = evidence_.matchings[id].layout.lanes;
        for (size_t member = 0; member < lanes.size(); ++member) {
            const bool out_of_sight = comm.members[member].process == no_id && !comm.matchable;
            if (!out_of_sight && !(lanes[member].closing && lanes[member].complete)) return false;
        }
        return alignment(id).columns() > 0;
    }

    // Whether it may have ended unseen. No call shows that a persistent request is freed, or that Horovod is done with
    // a tensor's name, and any other call that frees may have been lost.
    [[nodiscard]] bool may_have_ended(CommId id) const {
        const Comm& comm = trace_.comms[id];
        const bool of_tensor_name = comm.kind == CommKind::process_set && comm.parent != no_id;
        bool in_line = true, end_unseen = comm.kind == CommKind::persistent_request || of_tensor_name, any_lost = false;
        for (size_t index = 0; index < comm.members.size(); ++index) {
            const Member& member = comm.members[index];
            const bool witness = evidence_.matchings[id].layout.lanes[index].witness;
            any_lost |= member.process != no_id && !witness;
            end_unseen |= !witness;
            in_line &= !witness || member.calls.size() == alignment(id).columns();
            if (!member.calls.empty() && is_new({member.process, member.calls.calls().back()})) return false;
        }
        return alignment(id).columns() > 0 && end_unseen && (in_line || any_lost);
    }

    void find_ended_comms(const std::vector<NumberSet>& unfinished) {
        std::vector<CommId> freed, idle;
        for (CommId id = 0; id < trace_.comms.size(); ++id) {
            if (!unfinished[id].empty()) continue;
            if (is_freed(id)) {
                freed.push_back(id);
            } else if (may_have_ended(id)) {
                idle.push_back(id);
            }
        }
        for (const CommId id : freed) ends_[id] = CommEnding::remembered;
        retire_all_but_newest(freed, threshold::remembered_freed_comms);
        retire_all_but_newest(idle, threshold::remembered_idle_requests);
    }

    void retire_all_but_newest(const std::vector<CommId>& comms, size_t remembered) {
        for (size_t index = 0; index + remembered < comms.size(); ++index) ends_[comms[index]] = CommEnding::retiring;
    }

    void judge_columns(CommId id, const NumberSet& unfinished) {
        const Comm& comm = trace_.comms[id];
        const Walk& settled = evidence_.matchings[id].settled.walk;
        NumberSet& judged = judged_[id];
        if (ends_[id] != CommEnding::none) {
            judged = {0, alignment(id).columns()};
        } else {
            judged = NumberSet{0, settled.column} - unfinished;
            // Whether a member missed the call after its last one shows only when that member ends.
            for (uint32_t member = 0; member < comm.members.size(); ++member) {
                const uint32_t end = settled.end_of(member);
                if (judged.contains(end)) judged = judged - NumberSet{end, end + 1};
            }
        }
        NumberSet earlier;
        const CommState* const before = state_.of(comm);
        const int64_t reach = before ? before->lineup.walk.column + threshold::aftermath_columns(comm.size()) + 1 : 0;
        for (ColumnReader reader{comm, alignment(id), {0, reach}}; reader.next();) {
            if (std::ranges::any_of(reader.calls(), [&](CallRef call) { return call && was_judged(call); }))
                earlier.add(reader.column());
        }
        if (const NumberSet fresh = judged - earlier; !fresh.empty()) {
            state_.open_page.add_seqs(comm.number, {alignment(id).seq_of(trace_, fresh.at(0)),
                                                    alignment(id).seq_of(trace_, fresh.end() - 1) + 1});
            state_.open_page.calls += fresh.size() * comm.size();
        }
        judged = judged | earlier;
        set_status(id, judged, Status::judged);
    }

    // A part has its composite's status. `decide` gives that of other calls without a column.
    template <typename Decide>
    void set_loose_statuses(ProcessId id, Decide decide) {
        const Process& process = trace_.processes[id];
        const auto has_column = [](const CallContext& context) {
            return context.comm != no_id && context.nesting != Nesting::part;
        };
        if (std::ranges::all_of(process.contexts, has_column)) return;
        std::unordered_map<uint32_t, CallRef> composite_of_thread;
        for (CallRef call{id, 0}; call.index < process.calls.size(); ++call.index) {
            const CallContext& context = trace_.context(call);
            if (context.nesting == Nesting::composite) composite_of_thread[context.thread] = call;
            if (has_column(context)) continue;
            const CallRef composite =
                context.nesting == Nesting::part ? composite_of_thread[context.thread] : CallRef{};
            status(call) = composite ? status(composite) : decide(call);
        }
    }

    void judge_loose_calls(ProcessId process) {
        set_loose_statuses(process, [&](CallRef call) {
            if (may_yet_return(call) && evidence_.process(call).exits_known) return Status::unjudged;
            if (!was_judged(call)) {
                state_.open_page.add_seqs(Page::no_comm, {});
                ++state_.open_page.calls;
            }
            return Status::judged;
        });
    }

    void forget_loose_calls(ProcessId process, const Needs& needs) {
        set_loose_statuses(process, [&](CallRef call) {
            return status(call) == Status::judged && !needs.includes(call) ? Status::forgotten : status(call);
        });
    }

    // Each fault's judged occurrences are counted under the first of them. Returns those first ones.
    std::vector<Occurrence> count_faults(std::span<const Tally> tallies, std::map<FaultKey, int64_t>& counts) {
        std::vector<Occurrence> counted;
        for (const Tally& tally : tallies) {
            int64_t* count = nullptr;
            for (const Occurrence& occurrence : tally.occurrences) {
                const CallRef call = occurrence.call;
                if (status(call) == Status::unjudged) {
                    if (const CommId comm = trace_.context(call).comm; comm != no_id) has_unjudged_fault_[comm] = true;
                    continue;
                }
                if (!count) {
                    count = &counts[{call.process, evidence_.process(call).number_of(call.index), tally.kind}];
                    counted.push_back(occurrence);
                }
                *count += occurrence.times;
            }
        }
        return counted;
    }

    void keep_non_finite_history(std::span<const Case> cases, Needs& needs) {
        std::set<CallRef> shown;
        for (const Case& found : cases) {
            if (found.finding.kind != Kind::non_finite) continue;
            for (const Mark& mark : found.marks) shown.insert({mark.process, mark.index});
        }
        const auto is_looked_at_again = [&](CallRef call) {
            return status(call) == Status::unjudged || shown.contains(call);
        };
        for (const CallRef call : non_finite_history(evidence_, is_looked_at_again)) needs.keep(call);
    }

    std::vector<NumberSet> forget_columns(const Needs& needs) {
        NumberSet retired, in_use;
        std::vector<NumberSet> forgotten(trace_.comms.size());
        for (CommId id = 0; id < trace_.comms.size(); ++id) {
            const int64_t number = trace_.comms[id].number;
            if (ends_[id] == CommEnding::retiring && !needs.any_of(id)) {
                forgotten[id] = judged_[id];
                state_.comms.erase(number);
                retired.add(number);
            } else if (!judged_[id].empty() || evidence_.matchings[id].settled.walk.column > 0) {
                const NumberSet kept = needs.columns_of(id, judged_[id]);
                forgotten[id] = judged_[id] - kept;
                remember(id, kept, forgotten[id]);
                in_use.add(number);
            }
            set_status(id, forgotten[id], Status::forgotten);
        }
        state_.retired_comms = (state_.retired_comms - in_use) | retired;
        return forgotten;
    }

    [[nodiscard]] bool is_in_line(CommId id) const {
        const Matching& matching = evidence_.matchings[id];
        const Walk& walk = matching.settled.walk;
        for (size_t member = 0; member < walk.positions.size(); ++member) {
            const LaneBounds& lane = matching.layout.lanes[member];
            if (!lane.witness || !lane.losses.empty() || lane.length <= walk.positions[member] ||
                matching.settled.bearings.adrift[member])
                return false;
        }
        return judged_[id] == NumberSet{0, walk.column} && !matching.settled.doubtful.contains(walk.column) &&
               !has_unjudged_fault_[id];
    }

    void remember(CommId id, const NumberSet& kept, const NumberSet& forgotten) {
        CommState& comm = state_.comms[trace_.comms[id].number];
        comm.lineup = evidence_.matchings[id].settled;
        comm.lineup.keep_only(kept);
        comm.in_line = is_in_line(id);
        const std::vector<uint64_t> balances = thread_turns(evidence_, id, forgotten).balances;
        comm.turn_balances.resize(std::max(comm.turn_balances.size(), balances.size()));
        for (size_t member = 0; member < balances.size(); ++member) comm.turn_balances[member] += balances[member];
    }

    [[nodiscard]] NumberSet numbers_with(ProcessId id, Status wanted) const {
        const Process& process = trace_.processes[id];
        const std::vector<Status>& statuses = statuses_[id];
        NumberSet numbers;
        for (auto first = std::ranges::find(statuses, wanted); first != statuses.end();) {
            const auto end = std::find_if(first, statuses.end(), [&](Status each) { return each != wanted; });
            numbers.add(process.number_of(first - statuses.begin()), process.number_of(end - statuses.begin() - 1) + 1);
            first = std::find(end, statuses.end(), wanted);
        }
        return process.numbers.empty() ? numbers : numbers & process.numbers;
    }

    void store_statuses(const CallSet& selected) {
        const size_t processes = trace_.processes.size();
        state_.read.resize(processes);
        state_.kept.resize(processes);
        state_.unjudged.resize(processes);
        for (ProcessId id = 0; id < selected.size(); ++id) {
            state_.read[id] = std::max(state_.read[id], selected[id].end());
            // Selected calls that no longer exist stay selected, which marks the place where they are missing.
            state_.kept[id] = selected[id] - numbers_with(id, Status::forgotten);
            state_.unjudged[id] = numbers_with(id, Status::unjudged);
        }
    }

    void store_shown_calls(std::span<const Case> cases) {
        std::vector<CallRef> calls;
        for (const Case& found : cases) {
            for (const Mark& mark : found.marks) calls.push_back({mark.process, mark.index});
        }
        std::ranges::sort(calls);
        state_.shown.assign(trace_.processes.size(), {});
        for (const CallRef call : calls) {
            if (call) state_.shown[call.process].add(evidence_.process(call).number_of(call.index));
        }
    }

    const Evidence& evidence_;
    const Trace& trace_;
    CheckerState& state_;
    const std::vector<CallNumber>& first_new_;
    std::vector<std::vector<Status>> statuses_;  // by ProcessId and CallIndex
    std::vector<NumberSet> judged_;              // columns, by CommId
    std::vector<CommEnding> ends_;               // likewise
    std::vector<bool> has_unjudged_fault_;       // likewise
};

std::vector<ProcessId> laggards(const Evidence& evidence) {
    std::vector<ProcessId> processes;
    for (CommId id = 0; id < evidence.trace.comms.size(); ++id) {
        const Comm& comm = evidence.trace.comms[id];
        const Alignment& alignment = evidence.analysis.alignments[id];
        const uint32_t window = threshold::window_columns(comm.size());
        for (uint32_t member = 0; alignment.columns() > window && member < comm.members.size(); ++member) {
            const ProcessId process = comm.members[member].process;
            if (process != no_id && !alignment.call_from(evidence.trace, member, alignment.columns() - window))
                processes.push_back(process);
        }
    }
    return processes;
}

}  // namespace

std::vector<ProcessId> settle(const Trace& excerpt, const CallSet& selected, const std::vector<CallNumber>& first_new,
                              CheckerState& state) {
    Inquiry inquiry{excerpt, state};
    Settling{inquiry.evidence(), state, first_new}.run(inquiry.check_calls(), selected);
    return laggards(inquiry.evidence());
}

}  // namespace lockstep
