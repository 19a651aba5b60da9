#include "model/trace_builder.hpp"

#include "model/error.hpp"
#include "model/hash.hpp"
#include "model/intern.hpp"

namespace lockstep {

ProcessId TraceBuilder::add_process(Process process) {
    const auto id = static_cast<ProcessId>(trace_.processes.size());
    processes_[hash_of(process.world, process.rank)] = id;
    trace_.processes.push_back(std::move(process));
    return id;
}

CommId TraceBuilder::add_comm(Comm comm, const std::vector<int32_t>& world_ranks) {
    const auto id = static_cast<CommId>(trace_.comms.size());
    comm.number = id;
    if (comm.identity == 0) comm.identity = hash_of(id);
    comm.members.resize(world_ranks.size());
    for (uint32_t member = 0; member < world_ranks.size(); ++member) {
        comm.members[member].world_rank = world_ranks[member];
        const auto process = processes_.find(hash_of(comm.world, world_ranks[member]));
        if (process == processes_.end()) continue;
        comm.members[member].process = process->second;
        members_[hash_of(id, process->second)] = member;
    }
    trace_.comms.push_back(std::move(comm));
    return id;
}

SiteId TraceBuilder::site(const Site& site) {
    const uint64_t key =
        hash_of(hash_text(site.file), site.line, hash_text(site.function), hash_text(site.module), site.offset);
    return intern(sites_, key, trace_.sites, site);
}

ContextId TraceBuilder::context(ProcessId process, const CallDescription& call) {
    CallContext made{.comm = call.comm, .thread = call.thread, .nesting = call.nesting};
    if (call.comm != no_id) {
        const auto member = members_.find(hash_of(call.comm, process));
        if (member == members_.end()) throw Error{"a call names a communicator that its rank does not belong to"};
        made.member = member->second;
    }
    made.fingerprint = intern(fingerprints_, call.fingerprint.identity(), trace_.fingerprints, call.fingerprint);
    if (call.site) made.site = site(*call.site);
    if (!call.label.empty()) made.label = intern(labels_, hash_text(call.label), trace_.labels, call.label);
    if (!call.stack.empty()) {
        std::vector<SiteId> frames;
        uint64_t key = 0;
        for (const Site& frame : call.stack) key = hash_of(key, frames.emplace_back(site(frame)));
        made.stack = intern(stacks_, key, trace_.stacks, frames);
    }
    const uint64_t key =
        hash_of(process, made.comm, made.fingerprint, made.site, made.stack, made.label, made.thread, made.nesting);
    return intern(contexts_, key, trace_.processes[process].contexts, made);
}

}  // namespace lockstep
