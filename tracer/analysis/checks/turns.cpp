#include "analysis/checks/turns.hpp"

#include <algorithm>
#include <numeric>

#include "analysis/call_fields.hpp"
#include "analysis/checks/checks.hpp"
#include "analysis/thresholds.hpp"
#include "model/hash.hpp"
#include "model/text.hpp"
#include "rules/poll.hpp"

namespace lockstep {
namespace {

// Tells when a member has done what most did, but in another order. Sums of hashes are equal for equal multisets.
class Reordering {
public:
    explicit Reordering(size_t members) : members_(members) {}

    template <typename TokenOf>
    void add(const ColumnReader& reader, TokenOf token_of) {
        const std::vector<CallRef>& calls = reader.calls();
        std::optional<uint64_t> first;
        const bool alike = std::ranges::all_of(calls, [&](CallRef call) {
            return !call || token_of(call) == (first ? *first : first.emplace(token_of(call)));
        });
        if (alike) return;
        Poll poll;
        for (int32_t member = 0; member < std::ssize(calls); ++member) {
            if (calls[member]) poll.vote(member, token_of(calls[member]));
        }
        const Poll::Party& usual = *std::ranges::max_element(
            poll.parties(), {}, [](const Poll::Party& party) { return party.members.size(); });
        for (const Poll::Party& party : poll.parties()) {
            if (&party == &usual) continue;
            for (const int32_t member : party.members) {
                Drift& drift = members_[member];
                if (drift.since == no_id) drift = {.since = reader.column(), .tie = poll.majority() == nullptr};
                drift.balance += scramble(party.value) - scramble(usual.value);
            }
        }
        changed_ = true;
    }

    // The members that are even again, and since when they were not. They start afresh, as do those out of step since
    // before `oldest`. On a tie, nobody can tell who is out of order, and all are named.
    std::pair<std::vector<int32_t>, uint32_t> settle(uint32_t oldest) {
        std::vector<int32_t> even;
        uint32_t since = no_id;
        bool tie = false;
        for (int32_t member = 0; changed_ && member < std::ssize(members_); ++member) {
            Drift& drift = members_[member];
            if (drift.since == no_id || (drift.balance != 0 && drift.since >= oldest)) continue;
            if (drift.balance == 0) {
                even.push_back(member);
                since = std::min(since, drift.since);
                tie |= drift.tie;
            }
            drift = {};
        }
        changed_ = false;
        if (tie) {
            even.resize(members_.size());
            std::iota(even.begin(), even.end(), 0);
        }
        return {even, since};
    }

    [[nodiscard]] ThreadTurns turns() const {
        ThreadTurns result;
        for (const Drift& drift : members_) {
            result.balances.push_back(drift.balance);
            if (drift.since != no_id) result.first_differences.push_back(drift.since);
        }
        return result;
    }
    void add_balances(std::span<const uint64_t> balances) {
        for (size_t member = 0; member < balances.size(); ++member) members_[member].balance += balances[member];
    }

private:
    struct Drift {
        uint32_t since = no_id;
        uint64_t balance = 0;
        bool tie = false;
    };
    std::vector<Drift> members_;
    bool changed_ = false;
};

CallRef first_call_of(const Evidence& evidence, CommId comm, uint32_t column, const std::vector<int32_t>& members) {
    for (const int32_t member : members) {
        if (const CallRef call = evidence.analysis.alignments[comm].call_at(evidence.trace, member, column))
            return call;
    }
    return {};
}

std::string thread_remark(const Trace& trace, CallRef call) {
    return call ? "thread " + std::to_string(trace.context(call).thread) : "";
}

bool has_several_threads(const Trace& trace, const Member& member) {
    if (member.calls.empty()) return false;
    const Process& process = trace.processes[member.process];
    const uint32_t first = process.context_of(member.calls.calls().front()).thread;
    // Whichever list is shorter gives the quicker "no".
    if (process.contexts.size() < member.calls.size() &&
        std::ranges::all_of(process.contexts, [&](const CallContext& context) { return context.thread == first; }))
        return false;
    return std::ranges::any_of(member.calls.calls(),
                               [&](CallIndex call) { return process.context_of(call).thread != first; });
}

// Threads must order their own calls on a communicator (MPI-4.1 11.6.2). PyTorch queues them itself.
void check_overlaps(const Evidence& evidence, Casebook& book, const Member& member) {
    const Trace& trace = evidence.trace;
    const std::span<const CallIndex> calls = member.calls.calls();
    for (size_t position = 1; position < calls.size(); ++position) {
        const CallRef earlier{member.process, calls[position - 1]}, later{member.process, calls[position]};
        const Fingerprint& arguments = trace.fingerprint(earlier);
        if (arguments.form != Form::blocking || arguments.api == Api::torch || arguments.only_enqueued) continue;
        if (trace.context(earlier).thread == trace.context(later).thread) continue;
        if (trace.exit_ns(earlier) && *trace.exit_ns(earlier) <= trace.enter_ns(later)) continue;
        const std::vector<int32_t> ranks{trace.rank(later)};
        Case* const found = book.open(Kind::thread_race, Severity::warning, later, ranks);
        if (!found) continue;
        found->finding.message =
            sentence("on " + ranks_text(ranks) + ", " + thread_remark(trace, later) + " entered this call while " +
                     thread_remark(trace, earlier) + " was still in " + call_name_and_site(trace, earlier));
        add_suspect(evidence, *found, later, thread_remark(trace, later));
    }
}

Reordering order_of_threads(const Evidence& evidence, CommId id, const NumberSet& columns) {
    const Trace& trace = evidence.trace;
    Reordering reordering{trace.comms[id].members.size()};
    for (ColumnReader reader{trace.comms[id], evidence.analysis.alignments[id], columns}; reader.next();) {
        reordering.add(reader, [&](CallRef call) { return uint64_t{trace.context(call).thread} + 1; });
    }
    return reordering;
}

// Any thread may make a call, as under `omp single`. Only threads with equal shares on all ranks take turns.
void check_turn_order(const Evidence& evidence, Casebook& book, CommId id) {
    Reordering reordering = order_of_threads(evidence, id, {0, no_id});
    if (const CommState* const earlier = evidence.state.of(evidence.trace.comms[id]))
        reordering.add_balances(earlier->turn_balances);
    const auto [suspects, since] = reordering.settle(0);
    const CallRef call = first_call_of(evidence, id, since, suspects);
    if (!call) return;
    Case found = case_of_call(evidence, Kind::thread_race, Severity::warning, call);
    add_column(evidence, found, suspects, [&](uint32_t, CallRef each) { return thread_remark(evidence.trace, each); });
    found.finding.message = "The threads take turns on this communicator in different orders on different ranks.";
    book.add(std::move(found));
}

}  // namespace

ThreadTurns thread_turns(const Evidence& evidence, CommId comm, const NumberSet& columns) {
    const auto threaded = [&](const Member& member) { return has_several_threads(evidence.trace, member); };
    if (std::ranges::none_of(evidence.trace.comms[comm].members, threaded)) return {};
    return order_of_threads(evidence, comm, columns).turns();
}

// Ranks may rightly call from different lines, so only the same lines in another order count.
void check_swapped_sites(const Evidence& evidence, Casebook& book) {
    for (CommId id = 0; id < evidence.trace.comms.size(); ++id) {
        const Comm& comm = evidence.trace.comms[id];
        const Matching& matching = evidence.matchings[id];
        if (!comm.matchable || comm.first_group_size > 0) continue;
        const uint32_t longest_span = threshold::aftermath_columns(comm.size());
        const NumberSet columns = (matching.irregular & NumberSet{0, matching.clean_columns}) - matching.unsure;
        Reordering reordering{comm.members.size()};
        for (ColumnReader reader{comm, evidence.analysis.alignments[id], columns}; reader.next();) {
            reordering.add(reader, [&](CallRef call) {
                const Likeness& likeness = evidence.likenesses.of(call);
                return hash_of(likeness.place, likeness.gist);
            });
            const auto [suspects, since] = reordering.settle(reader.column() - std::min(reader.column(), longest_span));
            const CallRef call = first_call_of(evidence, id, since, suspects);
            Case* const found = call ? book.open(Kind::site_mismatch, Severity::warning, call,
                                                 world_ranks(comm, suspects), reader.column() - since + 1)
                                     : nullptr;
            if (!found) continue;
            add_column(evidence, *found, suspects);
            const bool all = std::ssize(suspects) == comm.size();
            found->finding.message =
                sentence((all ? "the ranks" : ranks_text(found->finding.suspects)) + " made the same calls" +
                         (all ? " in different orders" : " as the others, but in another order")) +
                " The arguments agree, so unrelated data was mixed without an error.";
        }
    }
}

void check_threads(const Evidence& evidence, Casebook& book) {
    for (CommId id = 0; id < evidence.trace.comms.size(); ++id) {
        const Comm& comm = evidence.trace.comms[id];
        bool all_threaded = comm.matchable;
        for (const Member& member : comm.members) {
            const bool threaded = has_several_threads(evidence.trace, member);
            if (threaded) check_overlaps(evidence, book, member);
            all_threaded &= threaded;
        }
        if (all_threaded) check_turn_order(evidence, book, id);
    }
}

}  // namespace lockstep
