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
        if (names == nullptr) return std::nullopt;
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

// The latest earlier calls for this parameter, if all ranks had it alike there.
std::vector<CallRef> last_agreement(const Evidence& evidence, CommId comm, uint32_t column, const std::string& name) {
    const Trace& trace = evidence.trace;
    const Alignment& alignment = evidence.analysis.alignments[comm];
    const uint32_t oldest = column - std::min(column, threshold::history_columns(trace.comms[comm].size()));
    const auto checksum_at = [&](CallRef call) { return replica_at(trace, call).checksum_of(name); };
    while (column-- > oldest) {
        const std::optional<uint64_t> first = checksum_at(alignment.call_at(trace, 0, column));
        if (!first) continue;
        std::vector<CallRef> calls = alignment.calls_at(trace, column);
        if (std::ranges::any_of(calls, [&](CallRef call) { return checksum_at(call) != first; })) break;
        return calls;
    }
    return {};
}

// DDP may have put the parameters into other buckets in between.
bool has_stood_still(const Replica& now, const Replica& earlier) {
    return std::ranges::all_of(*now.names, [&](const std::string& name) {
        return !earlier.checksum_of(name) || earlier.checksum_of(name) == now.checksum_of(name);
    });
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

    const std::vector<CallRef> earlier = last_agreement(evidence, comm, column.column(), drift.parameters.front());
    const auto stood_still = [&](int32_t member) {
        return !earlier.empty() &&
               has_stood_still(replica_at(trace, calls[member]), replica_at(trace, earlier[member]));
    };
    // Of two equal halves, the odd one is one that has missed a step. Standing still alone may be a gradient of 0.
    if (!drift.has_reference && poll.parties().size() == 2 && !earlier.empty()) {
        const auto steps_since = [&](const Poll::Party& party) {
            const int32_t member = party.members.front();
            return trace.step(calls[member]).value_or(0) - trace.step(earlier[member]).value_or(0);
        };
        const auto [behind, ahead] = std::ranges::minmax_element(poll.parties(), {}, steps_since);
        if (steps_since(*behind) < steps_since(*ahead) && stood_still(behind->members.front())) {
            suspects = behind->members;
            reference = &*ahead;
            drift.has_reference = true;
        }
    }
    drift.unchanged = drift.has_reference && std::ranges::all_of(suspects, stood_still);
    drift.seen_at = calls[reference->members.front()];
    if (!earlier.empty()) drift.equal_at = earlier[reference->members.front()];

    found->finding.call = calls[suspects.front()];
    found->fallout = Fallout::on_its_comm;
    found->particulars = std::move(drift);
    add_column(evidence, *found, suspects);
}

}  // namespace lockstep
