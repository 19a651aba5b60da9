#include "store/content_loader.hpp"

#include "model/hash.hpp"
#include "model/intern.hpp"
#include "store/rows.hpp"

namespace lockstep::store {

ContentLoader::ContentLoader(Database& database, Trace& trace)
    : database_{database}, trace_{trace}, definitions_{[&database](Key key) { return read_part(database, key); }} {}

Fingerprint ContentLoader::read(Key key) { return definitions_.fingerprint(read_fingerprint(database_, key)); }

FingerprintId ContentLoader::add(Fingerprint fingerprint) {
    const auto [known, added] = fingerprints_.try_emplace(fingerprint.identity(), trace_.fingerprints.size());
    if (added) trace_.fingerprints.push_back(std::move(fingerprint));
    return known->second;
}

const Fingerprint& ContentLoader::whole_fingerprint(Key key) {
    const auto [known, added] = bases_.try_emplace(key.value);
    if (added) known->second = read(key);
    return known->second;
}

FingerprintId ContentLoader::fingerprint(const StoredContext& context) {
    const Key key = context.whole.fingerprint;
    if (context.variant) return add(context.variant->applied_to(whole_fingerprint(key)));
    const auto [known, added] = fingerprints_by_key_.try_emplace(key.value);
    if (added) known->second = add(read(key));
    return known->second;
}

SiteId ContentLoader::site(const Site& site) {
    return intern(sites_, spool::checksum(spool::encode(site)), trace_.sites, site);
}

StackId ContentLoader::stack(const std::vector<Site>& frames) {
    if (frames.empty()) return no_id;
    std::vector<SiteId> ids;
    uint64_t content = 0;
    for (const Site& frame : frames) content = hash_of(content, ids.emplace_back(site(frame)));
    return intern(stacks_, content, trace_.stacks, ids);
}

ContentLoader::CallSiteIds ContentLoader::call_site(std::optional<Key> key) {
    if (!key) return {};
    if (const auto known = call_sites_.find(key->value); known != call_sites_.end()) return known->second;
    const std::optional<ResolvedCallSite> stored = read_call_site(database_, *key);
    if (!stored) return {};
    CallSiteIds ids;
    if (stored->site) ids.site = site(*stored->site);
    ids.stack = stack(stored->stack);
    return call_sites_[key->value] = ids;
}

LabelId ContentLoader::label(const std::string& text) {
    return text.empty() ? no_id : intern(labels_, hash_text(text), trace_.labels, text);
}

}  // namespace lockstep::store
