#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "spool/definitions.hpp"
#include "store/rows.hpp"
#include "store/variants.hpp"

// One process's contexts, each stored either whole or as a variant of one that is.
namespace lockstep::store {

struct StoredContext {
    const ContextRow& whole;  // the context itself, or its base
    std::optional<Variant> variant;
};

class ContextReader {
public:
    ContextReader(Database& database, int64_t process)
        : database_{database}, process_{process}, variants_{database, process} {}

    // The result lasts until the next call. Throws Damage.
    [[nodiscard]] StoredContext read(int64_t number);

private:
    Database& database_;
    int64_t process_;
    VariantReader variants_;
    ContextRow last_;
    std::unordered_map<int64_t, ContextRow> bases_;
};

class ContextWriter {
public:
    ContextWriter(Database& database, int64_t process);
    ContextWriter(const ContextWriter&) = delete;
    ContextWriter& operator=(const ContextWriter&) = delete;

    // Numbers must ascend. The row's fingerprint is filled in here.
    void write(ContextRow row, const Fingerprint& fingerprint);
    // Lets the latest contexts in the file, from this number on, serve as bases.
    void resume(int64_t first_context);
    // What some contexts need.
    struct Group {
        std::vector<Key> keys;  // of fingerprints and parts
        uint64_t bytes = 0;     // a generous guess
    };
    [[nodiscard]] const Group& group() const { return group_; }
    // Writes everything. What comes afterwards does not refer to it, so the two can be dropped apart.
    Group finish_group();

private:
    Database& database_;
    int64_t process_;
    VariantWriter variants_;
    const Fingerprint* being_written_ = nullptr;
    spool::DefinitionWriter definitions_;
    std::unordered_map<uint64_t, int64_t> bases_by_family_;
    Group group_;
};

}  // namespace lockstep::store
