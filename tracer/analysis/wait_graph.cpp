#include "analysis/wait_graph.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "analysis/analysis.hpp"
#include "analysis/checks/messages.hpp"
#include "analysis/cycles.hpp"
#include "analysis/device_queue.hpp"
#include "analysis/made_groups.hpp"
#include "analysis/matching/lanes.hpp"
#include "analysis/thresholds.hpp"
#include "analysis/unwinding.hpp"
#include "analysis/whereabouts.hpp"
#include "analysis/wording/places.hpp"
#include "model/back_ends.hpp"
#include "rules/compare.hpp"

namespace lockstep {
namespace {

struct Awaited {
    ProcessId process = no_id;
    bool queued = false;  // its host has done its part, and its device has not
};

// Processes that must act, all of them or any one. All ranks in one collective share its Need, which keeps the graph
// linear in the number of ranks.
struct Need {
    std::vector<Awaited> on;
    bool any = false;
    bool unknown = false;  // something that is not in the trace may meet it
};

// A process, as the graph sees it.
struct Node {
    std::vector<uint32_t> needs;
    bool any = false;      // one of its needs is enough
    bool free = false;     // it is not blocked, or something unlisted may release it
    bool gone = false;     // it has ended outside any call, and so releases nobody
    int64_t since_ns = 0;  // both on the corrected clock
    int64_t until_ns = 0;
};

std::set<uint32_t> threads_of(const Process& process) {
    std::set<uint32_t> threads;
    for (const CallContext& context : process.contexts) threads.insert(context.thread);
    for (const Wait& wait : process.waits) threads.insert(wait.thread);
    return threads;
}

// Any thread that gets going may do what the others wait for.
bool has_free_thread(const Process& process, const std::set<uint32_t>& blocked_threads) {
    uint64_t busy_elsewhere = process.busy_threads;
    for (const uint32_t thread : blocked_threads) {
        if (thread < threads_with_own_bit) busy_elsewhere &= ~thread_bit(thread);
    }
    return process.threads_call && (busy_elsewhere != 0 || blocked_threads.size() < threads_of(process).size());
}

// The blocking collective that each of a process's threads never returned from, the latest first.
std::vector<CallRef> unfinished_calls(const Trace& trace, ProcessId id) {
    const Process& process = trace.processes[id];
    std::vector<CallRef> calls;
    if (!process.exits_known || has_gap(process, GapKind::cut_short)) return calls;
    std::set<uint32_t> threads = threads_of(process);
    for (CallRef call{id, process.calls.size()}; call.index-- > 0 && !threads.empty();) {
        const CallContext& context = trace.context(call);
        if (context.nesting == Nesting::part || threads.erase(context.thread) == 0) continue;
        const Fingerprint& arguments = trace.fingerprint(call);
        const bool blocks = arguments.form == Form::blocking || arguments.form == Form::persistent_init;
        const bool returned = process.calls.finished(call.index) || trace.followed(call);
        if (blocks && !returned && info(arguments.op).family != Family::local) calls.push_back(call);
    }
    return calls;
}

// What to assume of a host that is in no call while its device waits.
enum class FreeHosts : uint8_t { go_on, stay };

class GraphBuilder {
public:
    GraphBuilder(const Trace& trace, const Analysis& analysis)
        : trace_{trace},
          analysis_{analysis},
          queues_{device_queues(trace, analysis.alignments)},
          nodes_(trace.processes.size()),
          standings_{analysis.waits} {
        for (ProcessId id = 0; id < trace.processes.size(); ++id) {
            by_rank_[{trace.processes[id].world, trace.processes[id].rank}] = id;
        }
    }

    WaitGraph build() {
        for (const std::vector<MadeGroup>& groups : unsettled_groups(trace_)) {
            for (const MadeGroup& group : groups) {
                for (const GroupRequest& request : group.requests) add_need_of_new_group(request);
            }
        }
        for (ProcessId id = 0; id < nodes_.size(); ++id) place(id);
        const std::vector<bool> stuck = find_cycles(FreeHosts::go_on, threshold::lasting_wait_ns);
        if (std::ranges::any_of(standings_, &Standing::host_is_free) &&
            std::ranges::none_of(standings_, &Standing::in_cycle))
            find_cycles(FreeHosts::stay, threshold::shortest_standstill_ns);
        for (ProcessId id = 0; id < nodes_.size(); ++id) {
            standings_[id].stuck = stuck[id];
            list_awaited(id);
        }
        return std::move(standings_);
    }

private:
    uint32_t add(Need need) {
        needs_.push_back(std::move(need));
        return static_cast<uint32_t>(needs_.size() - 1);
    }

    void add_need_of_new_group(const GroupRequest& request) {
        if (request.waiting.empty()) return;
        Need need;
        for (const ProcessId absent : request.absent_members) need.on.push_back({absent});
        const uint32_t shared = add(std::move(need));
        for (const ProcessId id : request.waiting) group_needs_[id] = shared;
    }

    // Whether the call lies behind one that the process's device has not finished.
    [[nodiscard]] bool is_held_back(CallRef call) const {
        const DeviceQueue& queue = queues_[call.process];
        const bool is_behind =
            queue.transfer || (!queue.running.empty() && !queue.presumed && call.index > queue.running.front().index);
        return is_behind && trace_.fingerprint(call).only_enqueued && !has_started(trace_, call) &&
               (!trace_.exit_ns(call) || (trace_.detail(call) && trace_.detail(call)->error));
    }

    // A log may only count a call.
    [[nodiscard]] bool are_other_operations(CallRef one, CallRef other) const {
        const Fingerprint& ours = trace_.fingerprint(one);
        const Fingerprint& theirs = trace_.fingerprint(other);
        return ours.op != Op::unknown && theirs.op != Op::unknown && operation_key(ours) != operation_key(theirs);
    }

    // A correct program must not count on any collective returning before all have entered it (MPI-4.1 6.14).
    uint32_t need_of_collective(CallRef call) {
        const CommId comm = trace_.context(call).comm;
        const uint32_t column = comm == no_id ? no_id : analysis_.alignments[comm].column_of(trace_, call);
        if (column == no_id || !trace_.comms[comm].matchable) return add({.unknown = true});
        const uint64_t operation = operation_key(trace_.fingerprint(call));
        const auto [entry, added] = shared_needs_.try_emplace({comm, column, operation});
        if (!added) return entry->second;
        Need need;
        for (uint32_t member = 0; member < trace_.comms[comm].members.size(); ++member) {
            const CallRef theirs = analysis_.alignments[comm].call_at(trace_, member, column);
            const ProcessId process = trace_.comms[comm].members[member].process;
            if (process == no_id || (!theirs && has_joined(trace_, trace_.comms[comm], member))) continue;
            if (!theirs || are_other_operations(call, theirs) || is_held_back(theirs))
                need.on.push_back({process, static_cast<bool>(theirs)});
        }
        return entry->second = add(std::move(need));
    }

    uint32_t need_of_any_source(CommId comm) {
        const auto [entry, added] = shared_needs_.try_emplace({comm, no_id, 0});
        if (!added) return entry->second;
        Need need{.any = true, .unknown = comm == no_id};
        for (size_t member = 0; comm != no_id && member < trace_.comms[comm].members.size(); ++member) {
            const ProcessId process = trace_.comms[comm].members[member].process;
            need.unknown |= process == no_id || !trace_.comms[comm].matchable;
            if (process != no_id) need.on.push_back({process});
        }
        return entry->second = add(std::move(need));
    }

    // Whether the peer is in the matching send or receive, so that the two are just busy.
    [[nodiscard]] bool under_way(ProcessId id, const WaitTarget& own, ProcessId peer) const {
        for (const Wait& wait : trace_.processes[peer].waits) {
            for (const WaitTarget& theirs : wait.targets) {
                if (theirs.kind == WaitKind::collective || theirs.kind == own.kind || theirs.comm != own.comm) continue;
                const bool names_me = theirs.peer == trace_.processes[id].rank || theirs.peer == unknown_rank;
                if (names_me && (theirs.tag == own.tag || theirs.tag < 0 || own.tag < 0)) return true;
            }
        }
        return false;
    }

    uint32_t need_of_target(ProcessId id, const WaitTarget& target) {
        if (target.kind == WaitKind::collective) {
            return target.call == no_id ? add({.unknown = true}) : need_of_collective({id, target.call});
        }
        if (target.peer == unknown_rank) return need_of_any_source(target.comm);
        const auto peer = by_rank_.find({trace_.processes[id].world, target.peer});
        if (peer == by_rank_.end() || under_way(id, target, peer->second)) return add({.unknown = true});
        return add({.on = {{peer->second}}});
    }

    // Whether the message needs nothing that its process is blocked on. Only a kernel can then delay it.
    [[nodiscard]] bool has_a_clear_way(MessageRef ref) const {
        const Message& message = (*trace_.messages)[ref];
        const Process& process = trace_.processes[ref.process()];
        const DeviceQueue& queue = queues_[ref.process()];
        if (message.state != MessageState::queued || queue.transfer) return message.state == MessageState::done;
        if (!queue.running.empty()) return message.next_call <= process.number_of(queue.running.front().index);
        return !process.waits.empty() || !unfinished_calls(trace_, ref.process()).empty();
    }

    // A device may report a group's messages only together, and shows none that it has yet to start.
    [[nodiscard]] std::vector<WaitTarget> unmet_targets(ProcessId id, const Wait& wait) const {
        std::vector<WaitTarget> targets = wait.targets;
        if (!queues_[id].transfer || !analysis_.pairs) return targets;
        for (const MessageRef ref : awaited_messages(trace_, id)) {
            const MessageRef partner = analysis_.pairs->partner(ref);
            if (!partner || !has_a_clear_way(partner)) continue;
            const MessageContext& context = trace_.messages->context(ref);
            const auto met = std::ranges::find_if(targets, [&](const WaitTarget& each) {
                return each.kind == (context.direction() == Direction::send ? WaitKind::send : WaitKind::receive) &&
                       each.comm == context.comm && each.peer == peer_rank(trace_, ref);
            });
            if (met != targets.end()) targets.erase(met);
        }
        return targets;
    }

    // A wait for several calls does not tell which of them are over, but one that lacks a member is not.
    CallRef awaited_collective(ProcessId id, const Wait& wait) {
        CallRef first;
        for (const WaitTarget& target : wait.targets) {
            if (target.kind != WaitKind::collective || target.call == no_id) continue;
            const CallRef call{id, target.call};
            if (const uint32_t need = need_of_collective(call); !needs_[need].on.empty()) return call;
            if (!first) first = call;
        }
        return first;
    }

    // The device's calls came before whatever the host is in, so the process is shown there.
    void place_device(ProcessId id) {
        const DeviceQueue& queue = queues_[id];
        Standing& standing = standings_[id];
        Node& node = nodes_[id];
        for (const CallRef call : queue.running) node.needs.push_back(need_of_collective(call));
        node.any |= standing.blocked || queue.running.size() > 1;
        standing.blocked = standing.queued = true;
        standing.presumed = queue.presumed;
        standing.call = queue.running.front();
    }

    void place(ProcessId id) {
        const Process& process = trace_.processes[id];
        const DeviceQueue& queue = queues_[id];
        Standing& standing = standings_[id];
        Node& node = nodes_[id];
        std::vector<CallRef> unfinished = unfinished_calls(trace_, id);
        int64_t since_ns = process.last_seen_ns, until_ns = process.last_seen_ns;
        const CallRef abandoned = abandoned_call(trace_, id);
        if (abandoned) {
            unfinished = {abandoned};
            until_ns = trace_.exit_ns(abandoned).value_or(until_ns);
        }
        const std::vector<Wait> waits = waits_of(trace_, id);
        const MessageRef given_up = abandoned_message(trace_, id);
        if (given_up) {
            unfinished.clear();
            until_ns = (*trace_.messages)[given_up].exit_ns;
        }
        if (!process.calls.empty() && !queue.transfer) standing.call = {id, process.calls.size() - 1};
        const bool device_waits = !queue.running.empty() || queue.transfer;
        const bool in_no_call = unfinished.empty() && waits.size() == (queue.transfer ? 1 : 0);
        standing.host_is_free = device_waits && in_no_call && !queue.gave_up && might_have_gone_on(standing.fate) &&
                                !process.imported && !is_inside_device_library(trace_, id);
        // A host that cannot queue any more waits for its own device.
        if (device_waits)
            std::erase_if(unfinished, [&](CallRef call) { return trace_.fingerprint(call).only_enqueued; });

        std::set<uint32_t> blocked_threads;
        for (const CallRef call : unfinished) {
            node.needs.push_back(need_of_collective(call));
            blocked_threads.insert(trace_.context(call).thread);
        }
        if (!unfinished.empty()) {
            standing.call = unfinished.front();
            since_ns = trace_.enter_ns(standing.call);
        }
        const Wait* shown_wait = nullptr;
        for (const Wait& wait : waits) {
            // A wait inside a composite call is that call's business.
            if (abandoned || !blocked_threads.insert(wait.thread).second) continue;
            const std::vector<WaitTarget> targets = unmet_targets(id, wait);
            for (const WaitTarget& target : targets) node.needs.push_back(need_of_target(id, target));
            const auto group = wait.targets.empty() ? group_needs_.find(id) : group_needs_.end();
            if (group != group_needs_.end()) node.needs.push_back(group->second);
            node.any |= wait.any;
            node.free |= (targets.empty() && group == group_needs_.end()) || (wait.any && wait.incomplete);
            if (!unfinished.empty() || shown_wait) continue;
            if (const CallRef call = awaited_collective(id, wait)) standing.call = call;
            shown_wait = &wait;
            since_ns = wait.since_ns;
        }

        standing.blocked = !blocked_threads.empty();
        if (!queue.running.empty()) {
            place_device(id);
            shown_wait = nullptr;
            since_ns = queue.since_ns;
        }
        standing.gave_up = abandoned || given_up || queue.gave_up;
        standing.last_unseen = queue.last_unseen;

        if (shown_wait) {
            standing.site = shown_wait->site;
            standing.stack = shown_wait->stack;
        } else if (standing.call) {
            standing.site = trace_.context(standing.call).site;
            standing.stack = trace_.context(standing.call).stack;
        }
        if (standing.blocked && standing.fate == Fate::running) standing.fate = Fate::waiting;
        standing.text = place_text(trace_, id, standing, shown_wait);
        if (!standing.blocked)
            since_ns = standing.call ? trace_.exit_ns(standing.call).value_or(trace_.enter_ns(standing.call)) : 0;
        node.gone = !standing.blocked && ended_by_itself(standing.fate);
        node.any |= blocked_threads.size() > 1;
        node.free |= !standing.blocked || (!blocked_threads.empty() && has_free_thread(process, blocked_threads));
        if (has_gap(process, GapKind::cut_short) || has_gap(process, GapKind::untraced))
            node = {.needs = node.needs, .free = true};
        standing.any = node.any;
        standing.for_ns = std::max<int64_t>(until_ns - since_ns, 0);
        standing.until_ns = until_ns;
        standing.still_ns = std::max<int64_t>(until_ns - std::max(since_ns, queue.progress_ns), 0);
        node.since_ns = since_ns + analysis_.clocks[id].offset_ns;
        node.until_ns = until_ns + analysis_.clocks[id].offset_ns;
    }

    [[nodiscard]] bool may_come(const Awaited& awaited, FreeHosts hosts) const {
        return hosts == FreeHosts::go_on && !awaited.queued && standings_[awaited.process].host_is_free;
    }

    // Releases whoever can be released, until only the stuck are left.
    void find_stuck(FreeHosts hosts) {
        std::vector<size_t> lacking(needs_.size()), unmet(nodes_.size());
        std::vector<std::vector<uint32_t>> awaited_by(nodes_.size());
        waiters_.assign(needs_.size(), {});
        std::vector<ProcessId> released;
        const auto release = [&](ProcessId id) {
            if (std::exchange(standings_[id].stuck, false)) released.push_back(id);
        };
        const auto meet = [&](uint32_t need) {
            for (const ProcessId id : waiters_[need]) {
                if (--unmet[id] == 0 || nodes_[id].any) release(id);
            }
        };
        for (ProcessId id = 0; id < nodes_.size(); ++id) {
            standings_[id].stuck = !nodes_[id].gone;
            unmet[id] = nodes_[id].needs.size();
            for (const uint32_t need : nodes_[id].needs) waiters_[need].push_back(id);
            if (nodes_[id].free) release(id);
        }
        for (uint32_t need = 0; need < needs_.size(); ++need) {
            const Need& each = needs_[need];
            size_t holders = 0;
            for (const Awaited& awaited : each.on) {
                if (may_come(awaited, hosts)) continue;
                awaited_by[awaited.process].push_back(need);
                ++holders;
            }
            lacking[need] = each.unknown ? 0 : !each.any ? holders : holders == each.on.size() ? 1 : 0;
            if (lacking[need] == 0) meet(need);
        }
        while (!released.empty()) {
            const ProcessId id = released.back();
            released.pop_back();
            for (const uint32_t need : awaited_by[id]) {
                if (lacking[need] > 0 && --lacking[need] == 0) meet(need);
            }
        }
        for (uint32_t need = 0; need < needs_.size(); ++need) {
            if (lacking[need] == 0) waiters_[need].clear();
        }
    }

    // Over processes and, numbered after them, the needs that stay unmet.
    [[nodiscard]] std::vector<std::vector<uint32_t>> stuck_edges(FreeHosts hosts) const {
        const auto processes = static_cast<uint32_t>(nodes_.size());
        std::vector<std::vector<uint32_t>> edges(processes + needs_.size());
        for (uint32_t need = 0; need < needs_.size(); ++need) {
            for (const ProcessId id : waiters_[need]) {
                if (standings_[id].stuck) edges[id].push_back(processes + need);
            }
            for (const Awaited& awaited : needs_[need].on) {
                if (!waiters_[need].empty() && !may_come(awaited, hosts))
                    edges[processes + need].push_back(awaited.process);
            }
        }
        return edges;
    }

    // Returns who is stuck.
    std::vector<bool> find_cycles(FreeHosts hosts, int64_t least_ns) {
        find_stuck(hosts);
        for (const std::vector<uint32_t>& component : cycles_in(stuck_edges(hosts))) {
            int64_t since_ns = std::numeric_limits<int64_t>::min(), until_ns = std::numeric_limits<int64_t>::max();
            std::vector<ProcessId> members;
            std::ranges::copy_if(component, std::back_inserter(members),
                                 [&](uint32_t node) { return node < nodes_.size(); });
            for (const ProcessId id : members) {
                since_ns = std::max(since_ns, nodes_[id].since_ns);
                until_ns = std::min(until_ns, nodes_[id].until_ns);
            }
            // A dump has no duration, but is only taken after a long wait.
            const bool lasted = until_ns - since_ns >= least_ns || trace_.processes[members.front()].imported;
            for (const ProcessId id : members) {
                standings_[id].in_cycle = lasted;
                standings_[id].cycle = lasted ? members.front() : no_id;
            }
        }
        std::vector<bool> stuck;
        std::ranges::transform(standings_, std::back_inserter(stuck), &Standing::stuck);
        return stuck;
    }

    void list_awaited(ProcessId id) {
        Standing& standing = standings_[id];
        for (const uint32_t need : nodes_[id].needs) {
            standing.any |= needs_[need].any && nodes_[id].needs.size() == 1;
            for (const auto [other, queued] : needs_[need].on) {
                if (standing.waits_for.size() == threshold::most_awaited) return;
                const bool listed = std::ranges::count(standing.waits_for, other) > 0;
                if (!listed && (other != id || !needs_[need].any)) standing.waits_for.push_back(other);
            }
        }
    }

    const Trace& trace_;
    const Analysis& analysis_;
    std::vector<DeviceQueue> queues_;
    std::vector<Node> nodes_;
    WaitGraph standings_;
    std::vector<Need> needs_;
    std::vector<std::vector<ProcessId>> waiters_;  // by need; after find_stuck, only of the unmet
    std::map<std::tuple<CommId, uint32_t, uint64_t>, uint32_t> shared_needs_;
    std::map<ProcessId, uint32_t> group_needs_;  // of those in new_group
    std::map<std::pair<int32_t, int32_t>, ProcessId> by_rank_;
};

}  // namespace

std::vector<Wait> waits_of(const Trace& trace, ProcessId id) {
    const MessageRef ref = abandoned_message(trace, id);
    if (!ref) return trace.processes[id].waits;
    const Message& message = (*trace.messages)[ref];
    const MessageContext& posted = trace.messages->context(ref);
    const MessageContext& waiting = *trace.messages->wait_context(ref);
    const WaitTarget target{posted.direction() == Direction::send ? WaitKind::send : WaitKind::receive,
                            peer_rank(trace, ref), message.knows_tag() ? static_cast<int32_t>(message.tag) : -1,
                            posted.comm};
    return {{waiting.function,
             waiting.thread,
             waiting.site,
             std::max(message.wait_ns, message.enter_ns),
             false,
             false,
             {target},
             waiting.stack}};
}

WaitGraph build_wait_graph(const Trace& trace, const Analysis& analysis) {
    return GraphBuilder{trace, analysis}.build();
}

}  // namespace lockstep
