// Turns findings, and the holes in the alignments, into marks on single processes' calls and messages.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/messages/faults.hpp"
#include "model/hash.hpp"
#include "rules/compare.hpp"
#include "viewer/state/run.hpp"

namespace lockstep::viewer {
namespace {

class Marker {
public:
    explicit Marker(const Run& run) : run_{run}, trace_{run.trace}, marks_(trace_.processes.size()) {}

    std::vector<std::vector<Mark>> mark_all() && {
        std::unordered_map<CommId, std::vector<Recurrence>> repeating;
        for (const Finding& finding : run_.analysis.findings) {
            if (finding.severity == Severity::note) continue;
            if (const std::optional<Recurrence> later = recurrence_of(finding))
                repeating[finding.comm].push_back(*later);
            if (finding.kind == Kind::deadlock) mark_waiting_calls(finding);
            if (finding.comm != no_id && finding.column != no_id) mark_column(finding);
            mark_calls_outside_columns(*run_.finding_in_verdict(finding.id));
        }
        for (const auto& [comm, findings] : repeating) mark_repeats(comm, findings);
        for (CommId comm = 0; comm < trace_.comms.size(); ++comm) mark_holes(comm);
        return std::move(marks_);
    }

private:
    // Where in this part a finding's fault may recur.
    struct Recurrence {
        const Finding* finding = nullptr;
        uint32_t member = 0;
        SiteId site = no_id;
        uint32_t first_column = 0;
    };

    // no_id if the call has none, or if no call in this part is from there.
    [[nodiscard]] SiteId shown_site(CallRef call_in_verdict) const {
        if (const CallRef call = run_.shown_call(call_in_verdict)) return trace_.context(call).site;
        const Site* site = run_.verdict.trace.site(call_in_verdict);
        const auto found = site != nullptr ? std::ranges::find(trace_.sites, *site) : trace_.sites.end();
        return found == trace_.sites.end() ? no_id : static_cast<SiteId>(found - trace_.sites.begin());
    }

    [[nodiscard]] bool is_in_earlier_part(CallRef call_in_verdict) const {
        const Process& process = trace_.processes[call_in_verdict.process];
        return !run_.shown_call(call_in_verdict) && !process.calls.empty() &&
               key_of(run_.verdict.trace, call_in_verdict).number < process.number_of(process.calls.size() - 1);
    }

    [[nodiscard]] std::optional<Recurrence> recurrence_of(const Finding& finding) const {
        const Finding& first = *run_.finding_in_verdict(finding.id);
        if (first.repeats == 0 || first.column == no_id || !first.call || finding.comm == no_id) return std::nullopt;
        const CallContext& context = run_.verdict.trace.context(first.call);
        const bool starts_here = finding.column != no_id;
        if (context.comm != first.comm || (!starts_here && !is_in_earlier_part(first.call))) return std::nullopt;
        return Recurrence{&finding, context.member, shown_site(first.call), starts_here ? finding.column + 1 : 0};
    }

    // A cell keeps its first mark, which is that of the gravest finding.
    void add(ProcessId process, Mark mark) {
        if (process == no_id || !mark.call) return;
        if (const CallRef whole = trace_.parent(mark.call)) mark.call = whole;
        const uint32_t column = run_.comm_column_of(mark.call);
        const uint64_t cell = column == no_id ? hash_of(process, mark.call.index)
                                              : hash_of(process, trace_.context(mark.call).comm, column);
        if (marked_.insert(cell).second) marks_[process].push_back(mark);
    }

    [[nodiscard]] CallRef any_call(CommId comm, uint32_t column) const {
        for (uint32_t member = 0; member < trace_.comms[comm].members.size(); ++member) {
            if (const CallRef call = run_.analysis.alignments[comm].call_at(trace_, member, column)) return call;
        }
        return {};
    }

    void mark_waiting_calls(const Finding& finding) {
        for (const int32_t rank : finding.suspects) {
            const ProcessId process = run_.process_of(finding.world, rank);
            if (process == no_id) continue;
            const CallRef call = run_.shown_call(run_.standing(process).call);
            if (call && !trace_.exit_ns(call)) add(process, {.call = call, .finding = finding.id});
        }
    }

    void mark_column(const Finding& finding) {
        const std::vector<Member>& members = trace_.comms[finding.comm].members;
        const CallRef peers_call = any_call(finding.comm, finding.column);
        const MarkKind kind = finding.kind == Kind::extra_call ? MarkKind::extra : MarkKind::fault;
        for (uint32_t member = 0; member < members.size(); ++member) {
            if (!std::ranges::binary_search(finding.suspects, members[member].world_rank)) continue;
            const CallRef call = run_.analysis.alignments[finding.comm].call_at(trace_, member, finding.column);
            // Such a rank is in the cycle with a later wait.
            if (finding.kind == Kind::deadlock && call && trace_.exit_ns(call)) continue;
            add(members[member].process,
                {.kind = call ? kind : MarkKind::missing, .call = call ? call : peers_call, .finding = finding.id});
        }
        explained_.insert(hash_of(finding.comm, finding.column));
    }

    // A finding names only one call for a group of ranks, so the others' are found by their site.
    void mark_calls_outside_columns(const Finding& finding) {
        const Trace& judged = run_.verdict.trace;
        const auto by_suspect = [&](CallRef call) {
            return call && std::ranges::binary_search(finding.suspects, judged.rank(call));
        };
        if (by_suspect(finding.call) && (finding.column == no_id || judged.context(finding.call).comm == no_id))
            add(finding.call.process, {.call = run_.shown_call(finding.call), .finding = finding.id});
        for (const RankGroup& group : finding.groups) {
            if (!by_suspect(group.call) || judged.context(group.call).comm != no_id) continue;
            if (!run_.shown_call(group.call) && (finding.repeats == 0 || !is_in_earlier_part(group.call))) continue;
            for (const int32_t rank : group.ranks) {
                const ProcessId process = run_.process_of(finding.world, rank);
                if (process != no_id)
                    mark_calls_like(shown_site(group.call), judged.fingerprint(group.call).op, process, finding);
            }
        }
    }

    void mark_calls_like(SiteId site, Op op, ProcessId process, const Finding& finding) {
        const Process& caller = trace_.processes[process];
        int64_t left = finding.repeats + 1;
        for (CallIndex index = 0; index < caller.calls.size() && left > 0; ++index) {
            const CallContext& context = caller.context_of(index);
            if (context.comm == no_id && context.site == site && trace_.fingerprints[context.fingerprint].op == op) {
                add(process, {.call = {process, index}, .finding = finding.id});
                --left;
            }
        }
    }

    // A finding says how often its fault recurred, but not where. So later calls from its site are compared again.
    void mark_repeats(CommId id, const std::vector<Recurrence>& repeating) {
        const Comm& comm = trace_.comms[id];
        const Alignment& alignment = run_.analysis.alignments[id];
        std::unordered_map<uint64_t, std::vector<Fault>> verdicts;
        std::vector<Participant> participants(comm.members.size());
        std::vector<CallRef> calls(comm.members.size());
        for (uint32_t column = 0; column < alignment.columns(); ++column) {
            const auto from_its_site = [&](const Recurrence& fault) {
                const CallRef call =
                    column >= fault.first_column ? alignment.call_at(trace_, fault.member, column) : CallRef{};
                return call && trace_.context(call).site == fault.site;
            };
            if (std::ranges::none_of(repeating, from_its_site)) continue;
            uint64_t meeting = 0;
            for (uint32_t member = 0; member < calls.size(); ++member) {
                const CallRef call = calls[member] = alignment.call_at(trace_, member, column);
                participants[member] = {call ? &trace_.fingerprint(call) : nullptr,
                                        comm.members[member].neighbors.get(), comm.members[member].world_rank};
                meeting = scramble(meeting + (call ? trace_.context(call).fingerprint : no_id));
            }
            const auto [verdict, is_new] = verdicts.try_emplace(meeting);
            if (is_new) {
                verdict->second = compare_calls({participants, comm.first_group_size, !comm.cartesian_dims.empty()});
            }
            for (const Fault& fault : verdict->second) mark_repeat(fault, calls, column, repeating);
        }
    }

    void mark_repeat(const Fault& fault, const std::vector<CallRef>& calls, uint32_t column,
                     const std::vector<Recurrence>& repeating) {
        for (const int32_t member : fault.suspects) {
            const CallRef call = calls[member];
            if (!call) continue;
            const auto first = std::ranges::find_if(repeating, [&](const Recurrence& each) {
                return each.finding->kind == fault.kind && column >= each.first_column &&
                       each.site == trace_.context(call).site;
            });
            if (first != repeating.end()) add(call.process, {.call = call, .finding = first->finding->id});
        }
    }

    [[nodiscard]] bool lost_calls_before(const Member& member, uint32_t position) const {
        const std::vector<CallIndex>& losses = trace_.processes[member.process].losses;
        const auto loss = std::ranges::upper_bound(losses, member.calls.calls()[position - 1]);
        return loss != losses.end() && *loss <= member.calls.calls()[position];
    }

    // Holes at either end of a row are no fault: history may be dropped, and a rank may not be there yet. Nor are
    // those where calls were lost.
    void mark_holes(CommId id) {
        const std::vector<Member>& members = trace_.comms[id].members;
        const Alignment& alignment = run_.analysis.alignments[id];
        std::unordered_map<uint32_t, std::vector<uint32_t>> passers_by;
        for (uint32_t member = 0; member < members.size(); ++member) {
            const std::vector<Alignment::Segment>& row = alignment.row(member);
            for (size_t next = 1; next < row.size(); ++next) {
                if (lost_calls_before(members[member], row[next].position)) continue;
                for (uint32_t hole = row[next - 1].column + row[next - 1].length; hole < row[next].column; ++hole) {
                    if (!explained_.contains(hash_of(id, hole))) passers_by[hole].push_back(member);
                }
            }
        }
        for (const auto& [column, absent] : passers_by) {
            if (absent.size() * 2 <= members.size()) {
                const CallRef peers_call = any_call(id, column);
                for (const uint32_t member : absent) {
                    add(members[member].process, {.kind = MarkKind::missing, .call = peers_call});
                }
                continue;
            }
            for (uint32_t member = 0; member < members.size(); ++member) {
                const CallRef call = alignment.call_at(trace_, member, column);
                add(call.process, {.kind = MarkKind::extra, .call = call});
            }
        }
    }

    const Run& run_;
    const Trace& trace_;
    std::vector<std::vector<Mark>> marks_;
    std::unordered_set<uint64_t> marked_;
    std::unordered_set<uint64_t> explained_;  // columns that have a finding
};

// How long the few messages before this one took. Those before a much longer pause would squeeze the others together.
int64_t lead_in_of(const Messages& messages, MessageRef ref) {
    constexpr uint32_t fewest_messages = 2, most_messages = 8;
    constexpr int64_t most_growth = 8;
    int64_t lead_in_ns = 0;
    for (MessageRef earlier = ref; earlier.index > 0 && ref.index - earlier.index < most_messages;) {
        if (!messages.logs[ref.log].numbers.contains(messages.number(earlier) - 1)) break;
        --earlier.index;
        const int64_t longer_ns = messages[ref].enter_ns - messages[earlier].enter_ns;
        if (ref.index - earlier.index > fewest_messages && longer_ns > most_growth * lead_in_ns) break;
        lead_in_ns = longer_ns;
    }
    return lead_in_ns;
}

}  // namespace

std::vector<std::vector<Mark>> find_marks(const Run& run) { return Marker{run}.mark_all(); }

std::vector<MessageMark> find_message_marks(const Run& run) {
    const Trace& trace = run.verdict.trace;
    std::vector<MessageMark> marks;
    PostedMaker maker{run.analysis};
    for (const Finding& finding : run.verdict.analysis.findings) {
        for (size_t group = 0; group < finding.groups.size(); ++group) {
            const std::optional<ShownMessage>& shown = finding.groups[group].message;
            const MessageRef ref = shown ? message_at(trace, {shown->log, shown->number}) : MessageRef{};
            if (!ref) continue;
            Posted message = maker.make(trace, *run.verdict.analysis.pairs, ref);
            const int64_t lead_in_ns = message.enter_ns - lead_in_of(*trace.messages, ref);
            marks.push_back({finding.id, group, std::move(message), lead_in_ns});
        }
    }
    return marks;
}

}  // namespace lockstep::viewer
