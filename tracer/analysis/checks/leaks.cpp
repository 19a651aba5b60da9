#include <algorithm>
#include <map>

#include "analysis/checks/checks.hpp"
#include "analysis/losses.hpp"
#include "analysis/thresholds.hpp"
#include "model/back_ends.hpp"
#include "model/hash.hpp"

namespace lockstep {
namespace {

CallRef constructor_of(const Trace& trace, const Comm& comm, ProcessId process) {
    if (comm.parent == no_id) return {};
    const std::vector<Member>& members = trace.comms[comm.parent].members;
    const auto member = std::ranges::find(members, process, &Member::process);
    const auto position = member == members.end() ? std::nullopt : member->calls.position_of_seq(comm.parent_seq);
    return position ? CallRef{process, member->calls.calls()[*position]} : CallRef{};
}

bool needs_completion(const Fingerprint& call) {
    return back_end_of(call).has_requests && (call.form == Form::nonblocking || call.form == Form::persistent_start);
}

}  // namespace

// Every request must be complete before MPI_Finalize (MPI-4.1 11.2.2).
void check_request_leaks(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    Gathering leaks{book};
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const Process& process = trace.processes[id];
        if (!evidence.standing(id).finalizing || !process.exits_known) continue;
        for (CallRef call{id, 0}; call.index < process.calls.size(); ++call.index) {
            if (process.calls.finished(call.index) || !needs_completion(trace.fingerprint(call))) continue;
            if (return_may_be_lost(process, call.index)) continue;
            if (!evidence.error(call) && trace.context(call).comm != no_id) leaks.add({Kind::request_leak}, call);
        }
    }
    leaks.close([&](Case& found) {
        found.in_doubt = true;
        // A rank that fails may leave in a hurry.
        if (evidence.process(found.finding.call).ending.code != 0) found.fallout = Fallout::on_its_ranks;
        found.particulars = RequestLeak{};
    });
}

void check_comm_leaks(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    struct Live {
        int64_t count = 0;
        CommId latest = no_id;
    };
    std::map<std::pair<uint64_t, ProcessId>, Live> by_place;
    for (CommId id = 0; id < trace.comms.size(); ++id) {
        const Comm& comm = trace.comms[id];
        if (comm.site == no_id || (comm.kind != CommKind::intra && comm.kind != CommKind::inter)) continue;
        if (evidence.state.retired_comms.contains(comm.number)) continue;
        const uint64_t place = hash_of(comm.world, place_of(trace.sites[comm.site]));
        for (size_t member = 0; member < comm.members.size(); ++member) {
            const LaneBounds& lane = evidence.matchings[id].layout.lanes[member];
            if (!lane.witness || lane.closing) continue;
            Live& live = by_place[{place, comm.members[member].process}];
            live = {live.count + 1, id};
        }
    }
    std::map<uint64_t, Case> cases;
    for (const auto& [key, live] : by_place) {
        if (live.count <= threshold::most_live_comms) continue;
        const Comm& comm = trace.comms[live.latest];
        const auto [entry, added] = cases.try_emplace(key.first);
        Finding& finding = entry->second.finding;
        if (added) {
            entry->second = case_of_run({Kind::comm_leak}, CommLeak{live.count});
            finding.world = comm.world;
            finding.comm = live.latest;
            finding.call = constructor_of(trace, comm, key.second);
        }
        finding.suspects.push_back(trace.processes[key.second].rank);
    }
    for (auto& [place, found] : cases) {
        std::ranges::sort(found.finding.suspects);
        book.add(std::move(found));
    }
}

}  // namespace lockstep
