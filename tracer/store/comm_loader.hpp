#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "model/trace.hpp"
#include "store/content_loader.hpp"
#include "store/rows.hpp"

namespace lockstep::store {

// Brings communicators into a Trace, which must have its processes, when they are first referred to. Throws Damage.
class CommLoader {
public:
    CommLoader(Database& database, Trace& trace, ContentLoader& content)
        : database_{database}, trace_{trace}, content_{content} {}

    // no_id if there is none with this number.
    CommId load(std::optional<int64_t> number);
    void load_all(const NumberSet& numbers);
    // Loads the ancestors, and puts all in the order of their numbers. That changes the ids throughout the trace.
    void finish();

private:
    CommId add(CommRow row);
    void load_members(Comm& comm);
    void sort();
    void check_ancestry() const;

    Database& database_;
    Trace& trace_;
    ContentLoader& content_;
    std::unordered_map<int64_t, CommId> ids_;
    std::vector<std::optional<int64_t>> parents_;  // their numbers, by CommId
    int64_t absent_members_ = 0;
};

}  // namespace lockstep::store
