#include "store/content_loader.hpp"

#include "model/hash.hpp"
#include "model/intern.hpp"
#include "store/rows.hpp"

namespace lockstep::store {

ContentLoader::ContentLoader(Database& database, Trace& trace)
    : database_{database}, trace_{trace}, definitions_{[&database](Key key) { return read_part(database, key); }} {}

FingerprintId ContentLoader::fingerprint(Key key) {
    if (const auto known = fingerprints_.find(key.value); known != fingerprints_.end()) return known->second;
    return intern(fingerprints_, key.value, trace_.fingerprints,
                  definitions_.fingerprint(read_fingerprint(database_, key)));
}

SiteId ContentLoader::site(const Site& site) {
    return intern(sites_, spool::checksum(spool::encode(site)), trace_.sites, site);
}

ContentLoader::CallSiteIds ContentLoader::call_site(std::optional<Key> key) {
    if (!key) return {};
    if (const auto known = call_sites_.find(key->value); known != call_sites_.end()) return known->second;
    const std::optional<ResolvedCallSite> stored = read_call_site(database_, *key);
    if (!stored) return {};
    CallSiteIds ids;
    if (stored->site) ids.site = site(*stored->site);
    if (!stored->stack.empty()) {
        std::vector<SiteId> frames;
        uint64_t content = 0;
        for (const Site& frame : stored->stack) content = hash_of(content, frames.emplace_back(site(frame)));
        ids.stack = intern(stacks_, content, trace_.stacks, frames);
    }
    return call_sites_[key->value] = ids;
}

LabelId ContentLoader::label(const std::string& text) {
    return text.empty() ? no_id : intern(labels_, hash_text(text), trace_.labels, text);
}

}  // namespace lockstep::store
