#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "model/trace.hpp"
#include "spool/definitions.hpp"
#include "store/contexts.hpp"

namespace lockstep::store {

// Brings fingerprints, sites, stacks and labels into a Trace when they are first referred to, each content once.
class ContentLoader {
public:
    ContentLoader(Database& database, Trace& trace);

    struct CallSiteIds {
        SiteId site = no_id;
        StackId stack = no_id;
    };
    FingerprintId fingerprint(const StoredContext& context);
    // This one does not go into the trace.
    const Fingerprint& whole_fingerprint(Key key);
    CallSiteIds call_site(std::optional<Key> key);
    StackId stack(const std::vector<Site>& frames);
    LabelId label(const std::string& text);

private:
    SiteId site(const Site& site);
    FingerprintId add(Fingerprint fingerprint);
    Fingerprint read(Key key);

    Database& database_;
    Trace& trace_;
    spool::DefinitionReader definitions_;
    std::unordered_map<uint64_t, Fingerprint> bases_;
    std::unordered_map<uint64_t, FingerprintId> fingerprints_by_key_;
    // By a hash of the content.
    std::unordered_map<uint64_t, uint32_t> fingerprints_, sites_, stacks_, labels_;
    std::unordered_map<uint64_t, CallSiteIds> call_sites_;
};

}  // namespace lockstep::store
