#include "analysis/checks/replicas.hpp"

#include <algorithm>

#include "analysis/thresholds.hpp"
#include "model/hash.hpp"
#include "rules/poll.hpp"

namespace lockstep {
namespace {

// One member's parameters at one call. A rank that has run out of data, and only joins in, has none.
struct Replica {
    CallRef call;
    const std::vector<std::string>* names = nullptr;
    const std::vector<uint64_t>* checksums = nullptr;

    explicit operator bool() const { return names != nullptr; }
    [[nodiscard]] std::optional<uint64_t> checksum_of(const std::string& name) const {
        const auto found = std::ranges::find(*names, name);
        return found == names->end() ? std::nullopt : std::optional{(*checksums)[found - names->begin()]};
    }
};

Replica replica_at(const Trace& trace, CallRef call) {
    const CallDetail* const detail = call ? trace.detail(call) : nullptr;
    if (!detail || !detail->payload || detail->payload->parameters.empty()) return {};
    const std::shared_ptr<const Subject>& subject = trace.fingerprint(call).subject;
    if (!subject || subject->parameters.size() != detail->payload->parameters.size()) return {};
    return {call, &subject->parameters, &detail->payload->parameters};
}

// Nobody votes if the ranks' calls are for different parameters, which is a fault of another kind.
Poll poll_replicas(const Trace& trace, const std::vector<CallRef>& calls) {
    Poll poll;
    const std::vector<std::string>* names = nullptr;
    for (int32_t member = 0; member < std::ssize(calls); ++member) {
        const Replica replica = replica_at(trace, calls[member]);
        if (!replica) continue;
        if (names && names != replica.names && *names != *replica.names) return {};
        names = replica.names;
        uint64_t all = 0;
        for (const uint64_t checksum : *replica.checksums) all = hash_of(all, checksum);
        poll.vote(member, all);
    }
    return poll;
}

// A member's latest earlier call for this parameter, if the ranks had it alike there.
Replica last_agreement(const Evidence& evidence, CommId comm, uint32_t column, int32_t member,
                       const std::string& name) {
    const Trace& trace = evidence.trace;
    const Alignment& alignment = evidence.analysis.alignments[comm];
    const uint32_t oldest = column - std::min(column, threshold::history_columns(trace.comms[comm].size()));
    while (column-- > oldest) {
        const Replica own = replica_at(trace, alignment.call_at(trace, member, column));
        if (!own || !own.checksum_of(name)) continue;
        const auto differs = [&](CallRef call) {
            const Replica other = replica_at(trace, call);
            return !other || other.checksum_of(name) != own.checksum_of(name);
        };
        return std::ranges::any_of(alignment.calls_at(trace, column), differs) ? Replica{} : own;
    }
    return {};
}

}  // namespace

void check_replicas(const Evidence& evidence, Casebook& book, CommId comm, const ColumnReader& column) {
    const Trace& trace = evidence.trace;
    const std::vector<CallRef>& calls = column.calls();
    const Poll poll = poll_replicas(trace, calls);
    if (poll.agreed()) return;
    Members suspects = poll.dissenters();
    Case* const found =
        book.open({Kind::replica_drift}, calls[suspects.front()], world_ranks(trace.comms[comm], suspects));
    if (!found) return;

    const Poll::Party* reference = poll.majority() ? poll.majority() : &poll.parties().front();
    const auto replica_of = [&](const Poll::Party& party) { return replica_at(trace, calls[party.members.front()]); };
    const Replica usual = replica_of(*reference);
    Drift drift{.has_reference = poll.majority() != nullptr};
    for (size_t index = 0; index < usual.names->size(); ++index) {
        const auto differs = [&](const Poll::Party& party) {
            return (*replica_of(party).checksums)[index] != (*usual.checksums)[index];
        };
        if (std::ranges::any_of(poll.parties(), differs)) drift.parameters.push_back((*usual.names)[index]);
    }

    const std::string& name = drift.parameters.front();
    const Replica earlier = last_agreement(evidence, comm, column.column(), reference->members.front(), name);
    const auto is_unchanged = [&](const Poll::Party& party) {
        return earlier && replica_of(party).checksum_of(name) == earlier.checksum_of(name) &&
               std::ranges::all_of(drift.parameters, [&](const std::string& other) {
                   return replica_of(party).checksum_of(other) == earlier.checksum_of(other) ||
                          !earlier.checksum_of(other);
               });
    };
    // Of two equal halves, the one that has stood still is the odd one.
    const auto still = std::ranges::find_if(poll.parties(), is_unchanged);
    if (!drift.has_reference && poll.parties().size() == 2 && still != poll.parties().end()) {
        suspects = still->members;
        reference = &poll.parties()[still == poll.parties().begin() ? 1 : 0];
        drift.has_reference = true;
    }
    drift.unchanged = still != poll.parties().end() && still->members == suspects;
    drift.seen_at = replica_of(*reference).call;
    drift.equal_at = earlier.call;

    found->finding.call = calls[suspects.front()];
    found->finding.step = trace.step(earlier ? earlier.call : drift.seen_at);
    found->fallout = Fallout::on_its_comm;
    found->particulars = std::move(drift);
    add_column(evidence, *found, suspects);
}

}  // namespace lockstep
