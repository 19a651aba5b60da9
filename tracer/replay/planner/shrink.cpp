#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "model/error.hpp"
#include "replay/planner/arguments.hpp"

namespace lockstep::replay {
namespace {

constexpr int32_t most_ranks_on_one_machine = 64;
constexpr size_t fewest_ranks = 4;
constexpr size_t most_ranks_unasked = 16;

// Ranks to keep, the most important first.
class Choice {
public:
    void add(int32_t rank) {
        if (rank >= 0 && !contains(rank)) ranks.push_back(rank);
    }
    [[nodiscard]] bool contains(int32_t rank) const { return std::ranges::count(ranks, rank) > 0; }

    std::vector<int32_t> ranks;
};

// The first pair of ranks, with this member as the receiver, that disagree on what one sends the other.
bool add_disagreeing_sender(const Plan& plan, const Collective& collective, int32_t member, int32_t only_sender,
                            Choice& choice) {
    const PlannedComm& comm = plan.comms[collective.comm];
    if (!collective.calls[member].happens()) return false;
    const Fingerprint& call = plan.arguments[collective.calls[member].passed];
    if (!call.recv || info(call.op).blocks == Blocks::equal || info(call.op).reduces()) return false;
    const auto amount = [](const PeerBlock& block) {
        return block.type ? block.type->signature.times(block.count) : Signature{};
    };
    for (int32_t block = 0; block < block_count(call.op, Side::recv, comm.seat(member)); ++block) {
        const Sender sender = sender_of(call, comm.seat(member), block, comm.neighbors);
        if (sender.member == unknown_rank || (only_sender != unknown_rank && sender.member != only_sender)) continue;
        const Call& other = collective.calls[sender.member];
        if (!other.happens() || !plan.arguments[other.passed].send) continue;
        if (amount(plan.arguments[other.passed].send->block_for(sender.block)) == amount(call.recv->block_for(block))) {
            continue;
        }
        choice.add(collective.calls[member].rank);
        choice.add(other.rank);
        return true;
    }
    return false;
}

void add_partner(const Plan& plan, const Collective& collective, int32_t suspect, Choice& choice) {
    const PlannedComm& comm = plan.comms[collective.comm];
    const int32_t member = comm.member_of(suspect);
    if (member == unknown_rank || add_disagreeing_sender(plan, collective, member, unknown_rank, choice)) return;
    for (int32_t receiver = 0; receiver < comm.size(); ++receiver) {
        if (add_disagreeing_sender(plan, collective, receiver, member, choice)) return;
    }
}

// Keeps a call's root, and a member of each group of an intercommunicator.
void add_anchors(const Plan& plan, const Collective& collective, Choice& choice) {
    const PlannedComm& comm = plan.comms[collective.comm];
    for (int32_t member = 0; member < comm.size() && choice.ranks.size() < most_ranks_unasked; ++member) {
        const Call& call = collective.calls[member];
        const int32_t root =
            call.happens() ? comm.seat(member).root_member(plan.arguments[call.passed].root) : unknown_rank;
        if (root != unknown_rank) choice.add(comm.ranks[root]);
    }
    for (const int32_t member : {0, comm.first_group_size}) {
        const std::span<const int32_t> group = comm.group_of(member);
        if (std::ranges::none_of(group, [&](int32_t rank) { return choice.contains(rank); })) choice.add(group[0]);
    }
}

// The one that was asked for, or else the whole run's first error. Null if there is none.
const Finding* leading_finding(const Scope& scope) {
    if (scope.finding != nullptr) return scope.finding;
    const auto error = std::ranges::find(scope.findings, Severity::error, &Finding::severity);
    return error != scope.findings.end() ? *error : nullptr;
}

std::vector<int32_t> choose_ranks(const Plan& plan, const Scope& scope, const Request& request) {
    Choice choice;
    const Finding* const finding = leading_finding(scope);
    const std::vector<int32_t> suspects = finding != nullptr ? finding->suspects : std::vector<int32_t>{};
    if (!suspects.empty()) choice.add(suspects[0]);
    for (const Edit& edit : request.edits) choice.add(edit.ranks.empty() ? unknown_rank : edit.ranks[0]);
    for (const Collective& collective : plan.collectives) {
        if (!collective.focus || suspects.empty()) continue;
        if (!collective.is_message) {
            add_partner(plan, collective, suspects[0], choice);
        } else if (std::ranges::count(collective.calls, suspects[0], &Call::rank) > 0) {
            for (const Call& end : collective.calls) choice.add(end.rank);
        }
    }
    if (finding != nullptr) {
        for (const RankGroup& group : finding->groups) {
            choice.add(group.ranks.empty() ? unknown_rank : group.ranks[0]);
        }
    }
    for (const Collective& collective : plan.collectives) {
        if (!collective.is_message && choice.ranks.size() < most_ranks_unasked) add_anchors(plan, collective, choice);
    }
    // Keeps all suspects if they are few. Otherwise only one rank for each of the finding's groups is kept.
    if (suspects.size() <= fewest_ranks) {
        for (const int32_t suspect : suspects) choice.add(suspect);
    }

    // Keeps enough innocent ranks to outvote the suspects.
    const auto is_suspect = [&](int32_t rank) { return std::ranges::binary_search(suspects, rank); };
    const size_t needed = std::max({fewest_ranks, choice.ranks.size(),
                                    2 * static_cast<size_t>(std::ranges::count_if(choice.ranks, is_suspect)) + 1});
    const size_t wanted = request.most_ranks > 0 ? request.most_ranks : std::min(needed, most_ranks_unasked);
    std::vector<int32_t> candidates(plan.ranks());
    std::iota(candidates.begin(), candidates.end(), 0);
    const auto focus = std::ranges::find_if(plan.collectives, &Collective::focus);
    if (focus != plan.collectives.end()) {
        std::vector<int32_t> members = plan.comms[focus->comm].ranks;
        std::ranges::stable_sort(members, {}, is_suspect);
        candidates.insert(candidates.begin(), members.begin(), members.end());
    }
    for (auto rank = candidates.begin(); rank != candidates.end() && choice.ranks.size() < wanted; ++rank) {
        choice.add(*rank);
    }
    choice.ranks.resize(std::min(wanted, choice.ranks.size()));
    std::ranges::sort(choice.ranks);
    return choice.ranks;
}

// How one communicator's members and edges are numbered afterwards.
struct Survivors {
    std::vector<int32_t> members;     // their old numbers
    std::vector<int32_t> renumbered;  // by old number; unknown_rank for those that go
    // By old number: the neighbour calls' blocks that stay, in their new order.
    std::vector<std::vector<int32_t>> send_blocks;
    std::vector<std::vector<int32_t>> recv_blocks;
};

// A Cartesian grid that loses members becomes a graph. A graph matches the edges between two ranks in order, so the
// receive blocks from below and from above change places.
PlannedComm shrunk_comm(const PlannedComm& comm, const std::vector<int32_t>& new_ranks, Survivors& survivors) {
    PlannedComm result{.name = comm.name, .source = comm.source};
    survivors.renumbered.assign(comm.size(), unknown_rank);
    for (int32_t member = 0; member < comm.size(); ++member) {
        if (new_ranks[comm.ranks[member]] == unknown_rank) continue;
        survivors.renumbered[member] = result.size();
        survivors.members.push_back(member);
        result.ranks.push_back(new_ranks[comm.ranks[member]]);
        if (member < comm.first_group_size) ++result.first_group_size;
    }
    if (comm.neighbors.empty()) return result;
    survivors.send_blocks.resize(comm.size());
    survivors.recv_blocks.resize(comm.size());
    const auto keep_edges = [&](const std::vector<int32_t>& edges, bool swapped, std::vector<int32_t>& blocks) {
        std::vector<int32_t> kept;
        for (int32_t index = 0; index < std::ssize(edges); ++index) {
            const int32_t block = swapped ? index ^ 1 : index;
            if (edges[block] == unknown_rank || survivors.renumbered[edges[block]] == unknown_rank) continue;
            kept.push_back(survivors.renumbered[edges[block]]);
            blocks.push_back(block);
        }
        return kept;
    };
    for (const int32_t member : survivors.members) {
        result.neighbors.push_back(
            {keep_edges(comm.neighbors[member].sources, !comm.dims.empty(), survivors.recv_blocks[member]),
             keep_edges(comm.neighbors[member].destinations, /*swapped=*/false, survivors.send_blocks[member])});
    }
    return result;
}

std::vector<int32_t> kept_blocks(Op op, Side side, const Seat& seat, const Survivors& survivors) {
    if (info(op).between_neighbors()) {
        if (seat.neighbors == nullptr) return {};
        return (side == Side::send ? survivors.send_blocks : survivors.recv_blocks)[seat.member];
    }
    const int32_t first = info(op).flow == Flow::reduce_scatter ? seat.member - local_rank(seat) : seat.first_peer();
    std::vector<int32_t> blocks;
    for (const int32_t member : survivors.members) {
        if (member >= first && member - first < block_count(op, side, seat)) blocks.push_back(member - first);
    }
    return blocks;
}

// Nothing if the call's root is gone.
std::optional<Fingerprint> shrunk_call(Fingerprint call, const Seat& seat, const PlannedComm& comm,
                                       const Survivors& survivors) {
    if (const int32_t root = seat.root_member(call.root); root != unknown_rank && call.root >= 0) {
        if (survivors.renumbered[root] == unknown_rank) return std::nullopt;
        call.root = local_rank(comm.seat(survivors.renumbered[root]));
    }
    for (const Side side : {Side::send, Side::recv}) {
        std::optional<Buffer>& buffer = buffer_of(call, side);
        if (!buffer || !per_peer(call.op, side)) continue;
        buffer->tensor = nullptr;
        if (!buffer->blocks) continue;
        std::vector<PeerBlock> blocks;
        PeerBlocks in_their_places;
        for (const int32_t block : kept_blocks(call.op, side, seat, survivors)) {
            blocks.push_back(buffer->block_for(block));
            in_their_places.append(buffer->blocks->at(block));
        }
        // A displacement that wrapped is the fault itself.
        if (std::ranges::any_of(blocks, [](const PeerBlock& block) { return block.displacement < 0; })) {
            buffer->blocks = std::make_shared<const PeerBlocks>(std::move(in_their_places));
        } else {
            set_blocks(call, side, blocks);
        }
    }
    return call;
}

bool has_its_groups(const PlannedComm& comm, const PlannedComm& before) {
    return comm.size() > 0 &&
           (before.first_group_size == 0 || (comm.first_group_size > 0 && comm.first_group_size < comm.size()));
}

// An end that has no partner, and whose peer is gone, turns to the next rank that is left. So a ring stays a ring.
int32_t surviving_peer(const PlannedComm& before, int32_t member, const Survivors& survivors) {
    const int32_t first = member < before.first_group_size ? 0 : before.first_group_size;
    const auto size = static_cast<int32_t>(before.group_of(member).size());
    while (survivors.renumbered[member] == unknown_rank) member = first + (member - first + 1) % size;
    return survivors.renumbered[member];
}

// Returns false if the message had to be dropped.
bool shrink_message(Collective& message, const PlannedComm& comm, const PlannedComm& before, const Survivors& survivors,
                    const std::vector<int32_t>& new_ranks) {
    const bool stays = has_its_groups(comm, before) && std::ranges::all_of(message.calls, [&](const Call& end) {
                           return new_ranks[end.rank] != unknown_rank;
                       });
    for (Call& end : message.calls) {
        if (!stays) {
            end = {};
            continue;
        }
        if (const int32_t member = peer_member(before, end); member != unknown_rank) {
            end.envelope.peer = local_rank(comm.seat(surviving_peer(before, member, survivors)));
        }
        end.rank = new_ranks[end.rank];
    }
    return stays;
}

// Returns false if the collective's calls had to be dropped.
bool shrink_collective(Draft& draft, Collective& collective, const PlannedComm& before, const Survivors& survivors,
                       const std::vector<int32_t>& new_ranks) {
    const PlannedComm& comm = draft.plan.comms[collective.comm];
    const Fingerprint* const example = draft.plan.any_arguments(collective);
    const bool moves_data = example != nullptr && info(example->op).family == Family::data;
    bool whole = (moves_data || collective.focus) && has_its_groups(comm, before);
    std::vector<Call> calls;
    for (int32_t index = 0; index < std::ssize(collective.calls); ++index) {
        Call call = collective.calls[index];
        call.rank = new_ranks[call.rank];
        if (call.rank == unknown_rank) continue;
        if (call.happens() && whole) {
            const auto arguments = shrunk_call(draft.plan.arguments[call.passed], before.seat(index), comm, survivors);
            whole = arguments.has_value();
            if (arguments) call.passed = draft.intern(*arguments);
        }
        call.made = no_id;
        calls.push_back(call);
    }
    for (Call& call : calls) {
        if (!whole) call = {.rank = call.rank};
    }
    collective.calls = std::move(calls);
    return whole || !moves_data || comm.size() == 0;
}

}  // namespace

void shrink(Draft& draft, const Scope& scope, const Request& request) {
    Plan& plan = draft.plan;
    const int32_t limit = request.most_ranks > 0 ? request.most_ranks
                          : request.this_machine ? most_ranks_on_one_machine
                                                 : INT32_MAX;
    if (plan.ranks() <= limit) return;
    const std::vector<int32_t> kept = choose_ranks(plan, scope, request);
    if (kept.back() >= plan.ranks()) throw Error{"a finding names a rank that is not in the trace"};
    draft.note(
        fmt::format("The job was shrunk from {} ranks to {}: {}.", plan.ranks(), kept.size(), draft.ranks_text(kept)));
    draft.shrunk = true;
    std::vector<int32_t> new_ranks(plan.ranks(), unknown_rank);
    for (int32_t rank = 0; rank < std::ssize(kept); ++rank) new_ranks[kept[rank]] = rank;

    const std::vector<PlannedComm> before = plan.comms;
    std::vector<Survivors> survivors(before.size());
    for (size_t comm = 0; comm < before.size(); ++comm) {
        plan.comms[comm] = shrunk_comm(before[comm], new_ranks, survivors[comm]);
    }
    for (Collective& collective : plan.collectives) {
        const uint32_t comm = collective.comm;
        if (collective.is_message) {
            if (!shrink_message(collective, plan.comms[comm], before[comm], survivors[comm], new_ranks)) {
                draft.note("Messages to or from the other ranks were left out.");
            }
        } else if (!shrink_collective(draft, collective, before[comm], survivors[comm], new_ranks)) {
            draft.note("Calls whose root or other group is not among those ranks were left out.");
        }
    }

    std::vector<std::vector<Step>> scripts;
    std::vector<int32_t> world_ranks;
    for (const int32_t rank : kept) {
        world_ranks.push_back(plan.world_ranks[rank]);
        for (Step& step : scripts.emplace_back(std::move(plan.scripts[rank]))) {
            if (plan.is_message(step)) continue;
            const std::vector<Call>& calls = plan.collectives[step.collective].calls;
            step.call = static_cast<uint32_t>(
                std::ranges::find(calls.rbegin(), calls.rend(), new_ranks[rank], &Call::rank).base() - calls.begin() -
                1);
        }
    }
    plan.scripts = std::move(scripts);
    plan.world_ranks = std::move(world_ranks);
    for (int32_t& rank : draft.ranks_to_reorder) rank = new_ranks[rank];
    std::erase(draft.ranks_to_reorder, unknown_rank);
}

}  // namespace lockstep::replay
