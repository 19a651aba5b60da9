#include "analysis/matching/likeness.hpp"

#include <unordered_map>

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

uint64_t place_of(const Path& path) {
    if (!path.site) return 0;
    uint64_t place = place_of(*path.site);
    for (const Site* const caller : path.callers) place = hash_of(place, place_of(*caller));
    for (const Site* const entry : path.entries) place = hash_of(place, hash_text(entry->function));
    return place;
}

Likenesses::Likenesses(const Trace& trace) : trace_{trace}, by_context_(trace.processes.size()) {
    std::unordered_map<uint64_t, uint64_t> places;  // by site and stack
    std::vector<Likeness> calls;
    for (const Fingerprint& call : trace.fingerprints) calls.push_back({operation_key(call), gist_of(call)});

    for (ProcessId process = 0; process < trace.processes.size(); ++process) {
        by_context_[process].reserve(trace.processes[process].contexts.size());
        for (const CallContext& context : trace.processes[process].contexts) {
            Likeness& likeness = by_context_[process].emplace_back(calls[context.fingerprint]);
            // Two groups spell one root in three ways, and may send different amounts.
            if (context.comm != no_id && trace.comms[context.comm].first_group_size > 0)
                likeness.gist = likeness.operation;
            const auto [place, added] = places.try_emplace(uint64_t{context.site} << 32 | context.stack);
            if (added) place->second = place_of(path_of(trace, context.site, context.stack));
            likeness.place = place->second;
        }
    }
}

}  // namespace lockstep
