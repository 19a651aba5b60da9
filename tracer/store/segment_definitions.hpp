#pragma once

#include <memory_resource>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "spool/definitions.hpp"
#include "spool/reader.hpp"
#include "store/database.hpp"

namespace lockstep::store {

// The fingerprints, datatypes and count vectors that a spool's segment defines. Those of variants never get into the
// trace, so one that an earlier fold has passed is looked for in the spool again.
class SegmentDefinitions {
public:
    // The writer has overwritten the segment while it was being read.
    struct Overtaken {};

    // `landmarks` are positions of records in the segment, ascending from its start. The last is where reading goes on.
    SegmentDefinitions(Database& database, spool::Reader& reader, std::vector<spool::Position> landmarks);
    SegmentDefinitions(const SegmentDefinitions&) = delete;
    SegmentDefinitions& operator=(const SegmentDefinitions&) = delete;

    void add(const spool::Definition& definition) { bodies_.try_emplace(definition.key.value, definition.body); }
    // Throws Damage or Overtaken. The reader's current item does not outlast it.
    [[nodiscard]] Fingerprint fingerprint(Key key);

private:
    std::string body(Key key);
    void read_further_back();

    Database& database_;
    spool::Reader& reader_;
    std::vector<spool::Position> landmarks_;  // what follows the last is in `bodies_`
    std::pmr::monotonic_buffer_resource memory_;
    std::pmr::unordered_map<uint64_t, std::pmr::string> bodies_{&memory_};
    std::optional<spool::DefinitionReader> definitions_;
    uint64_t fingerprints_read_ = 0;
};

}  // namespace lockstep::store
