#include "viewer/state/matrix.hpp"

#include <algorithm>
#include <set>

#include "rules/transfers.hpp"

namespace lockstep::viewer {
namespace {

constexpr size_t most_ranks = 16;

// The selected rank, the root and the suspects, then the first ones.
std::vector<int32_t> members_of_interest(const Run& run, const Selection& selection, const Comm& comm) {
    const Finding* finding = run.finding(selection.finding);
    const int32_t root = run.trace.fingerprint(selection.call).root;
    std::set<int32_t> members{static_cast<int32_t>(run.trace.context(selection.call).member)};
    if (root >= 0 && root < comm.size()) members.insert(root);
    for (int32_t member = 0; finding != nullptr && member < comm.size() && members.size() < most_ranks / 2; ++member) {
        if (std::ranges::binary_search(finding->suspects, comm.members[member].world_rank)) members.insert(member);
    }
    for (int32_t member = 0; member < comm.size() && members.size() < most_ranks; ++member) members.insert(member);
    return {members.begin(), members.end()};
}

// Over all edges to or from one peer.
std::optional<Signature> amount_for(const std::vector<Transfer>& transfers, int32_t peer) {
    std::optional<Signature> total;
    for (const Transfer& transfer : transfers) {
        if (peer < transfer.first_peer || peer >= transfer.end_peer()) continue;
        total = total ? total->followed_by(transfer.amount) : transfer.amount;
    }
    return total;
}

}  // namespace

Matrix matrix_of(const Run& run, const Selection& selection) {
    const uint32_t column = selection.call ? run.comm_column_of(selection.call) : no_id;
    if (column == no_id || info(run.trace.fingerprint(selection.call).op).blocks == Blocks::equal) return {};
    const CommId id = run.trace.context(selection.call).comm;
    const Comm& comm = run.trace.comms[id];
    const std::vector<int32_t> members = members_of_interest(run, selection, comm);

    Matrix matrix{.comm_size = comm.size()};
    std::vector<Transfers> transfers;
    for (const int32_t member : members) {
        matrix.ranks.push_back(comm.members[member].world_rank);
        const CallRef call = run.analysis.alignments[id].call_at(run.trace, member, column);
        const Seat seat{member, comm.size(), comm.first_group_size, comm.members[member].neighbors.get(),
                        !comm.cartesian_dims.empty()};
        transfers.push_back(call ? transfers_of(run.trace.fingerprint(call), seat) : Transfers{});
    }
    for (size_t sender = 0; sender < members.size(); ++sender) {
        for (size_t receiver = 0; receiver < members.size(); ++receiver) {
            const std::optional<Signature> sent = amount_for(transfers[sender].sends, members[receiver]);
            const std::optional<Signature> expected = amount_for(transfers[receiver].receives, members[sender]);
            Matrix::Entry& entry = matrix.entries.emplace_back();
            if (sent) entry.sent = sent->elements;
            if (expected) entry.expected = expected->elements;
            entry.disputed = sent && expected && sent->bytes != expected->bytes;
        }
    }
    return matrix;
}

}  // namespace lockstep::viewer
