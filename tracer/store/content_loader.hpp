#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "model/trace.hpp"
#include "spool/definitions.hpp"
#include "store/database.hpp"

namespace lockstep::store {

// Brings fingerprints, sites, stacks and labels into a Trace when they are first referred to, each content once.
class ContentLoader {
public:
    ContentLoader(Database& database, Trace& trace);

    struct CallSiteIds {
        SiteId site = no_id;
        StackId stack = no_id;
    };
    FingerprintId fingerprint(Key key);
    CallSiteIds call_site(std::optional<Key> key);
    LabelId label(const std::string& text);

private:
    SiteId site(const Site& site);

    Database& database_;
    Trace& trace_;
    spool::DefinitionReader definitions_;
    // By key or by a hash of the content.
    std::unordered_map<uint64_t, uint32_t> fingerprints_, sites_, stacks_, labels_;
    std::unordered_map<uint64_t, CallSiteIds> call_sites_;
};

}  // namespace lockstep::store
