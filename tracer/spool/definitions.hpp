#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/fingerprint.hpp"
#include "spool/key_map.hpp"
#include "spool/records.hpp"

// A fingerprint is stored apart from its datatypes and count vectors, which many fingerprints share.
namespace lockstep::spool {

inline constexpr int deepest_datatype = 256;
inline constexpr size_t most_dimensions = 256;

// Whether a DefinitionReader would accept it.
[[nodiscard]] bool within_limits(const Fingerprint& fingerprint);

// Hands each definition to a sink once, after those that it refers to.
class DefinitionWriter {
public:
    using Sink = std::function<void(const Definition&)>;
    explicit DefinitionWriter(Sink sink) : sink_{std::move(sink)} {}

    Key define(const Fingerprint& fingerprint);
    Key define(const CallSite& call_site);
    void forget() { defined_.clear(); }

private:
    std::optional<Key> define(const DatatypePtr& type);
    std::optional<Key> define(const std::shared_ptr<const PeerBlocks>& blocks);

    Sink sink_;
    KeyMap defined_;
};

// Rebuilds fingerprints, sharing their parts. Throws Damage.
class DefinitionReader {
public:
    // Gives the body of a datatype or a count vector.
    using Source = std::function<std::string(Key)>;
    explicit DefinitionReader(Source source) : source_{std::move(source)} {}

    [[nodiscard]] Fingerprint fingerprint(std::string_view body);

private:
    struct NestedType {
        DatatypePtr type;
        int depth = 0;
    };
    NestedType datatype(Key key, int levels_left);
    std::shared_ptr<const PeerBlocks> blocks(Key key);

    Source source_;
    std::unordered_map<uint64_t, NestedType> types_;
    std::unordered_map<uint64_t, std::shared_ptr<const PeerBlocks>> blocks_;
};

}  // namespace lockstep::spool
