#include "analysis/matching/likeness.hpp"

#include "model/hash.hpp"
#include "rules/compare.hpp"

namespace lockstep {
namespace {

// Sizes go by bytes, so that packed data looks like what was packed.
uint64_t gist_of(const Fingerprint& call) {
    const Buffer* const buffer = call.primary();
    const CollectiveInfo& op = info(call.op);
    const bool one_size = op.family == Family::data && op.blocks == Blocks::equal && !op.between_neighbors() &&
                          !call.object && !call.ragged && call.api != Api::corrected;
    const int64_t bytes = buffer && one_size ? buffer->bytes().value_or(buffer->count) : 0;
    return hash_of(operation_key(call), call.root, call.reduce_op, bytes);
}

}  // namespace

uint64_t place_of(const Site& site) {
    return hash_of(hash_text(site.file.empty() ? site.location() : site.file), site.line);
}

Likenesses::Likenesses(const Trace& trace) : trace_{trace}, by_context_(trace.processes.size()) {
    std::vector<uint64_t> sites, stacks;
    for (const Site& site : trace.sites) sites.push_back(place_of(site));
    for (const std::vector<SiteId>& frames : trace.stacks) {
        uint64_t place = 0;
        for (const SiteId frame : frames) place = hash_of(place, sites[frame]);
        stacks.push_back(place);
    }
    std::vector<Likeness> calls;
    for (const Fingerprint& call : trace.fingerprints) calls.push_back({operation_key(call), gist_of(call)});

    for (ProcessId process = 0; process < trace.processes.size(); ++process) {
        by_context_[process].reserve(trace.processes[process].contexts.size());
        for (const CallContext& context : trace.processes[process].contexts) {
            Likeness& likeness = by_context_[process].emplace_back(calls[context.fingerprint]);
            // Two groups spell one root in three ways, and may send different amounts.
            if (context.comm != no_id && trace.comms[context.comm].first_group_size > 0)
                likeness.gist = likeness.operation;
            if (context.site != no_id) likeness.place = sites[context.site];
            if (context.stack != no_id) likeness.place = hash_of(likeness.place, stacks[context.stack]);
        }
    }
}

}  // namespace lockstep
