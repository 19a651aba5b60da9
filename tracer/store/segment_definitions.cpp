#include "store/segment_definitions.hpp"

#include "store/rows.hpp"

namespace lockstep::store {

SegmentDefinitions::SegmentDefinitions(Database& database, spool::Reader& reader,
                                       std::vector<spool::Position> landmarks)
    : database_{database}, reader_{reader}, landmarks_{std::move(landmarks)} {}

Fingerprint SegmentDefinitions::fingerprint(Key key) {
    // A reader keeps all parts that it has rebuilt. Starting afresh now and then keeps it within the CPU's cache.
    constexpr uint64_t fingerprints_per_reader = 64;
    if (!definitions_ || ++fingerprints_read_ % fingerprints_per_reader == 0) {
        definitions_.emplace([this](Key part) { return body(part); });
    }
    return definitions_->fingerprint(body(key));
}

std::string SegmentDefinitions::body(Key key) {
    if (const auto known = bodies_.find(key.value); known != bodies_.end()) return std::string{known->second};
    if (Rows row = database_.query(
            "SELECT body FROM parts WHERE key = ?1 UNION ALL SELECT body FROM fingerprints WHERE key = ?1", {key});
        row.next()) {
        return std::string{unseal(row.bytes())};
    }
    while (!bodies_.contains(key.value)) read_further_back();
    return std::string{bodies_[key.value]};
}

void SegmentDefinitions::read_further_back() {
    if (landmarks_.size() < 2) throw Damage{"a call's arguments are missing"};
    const spool::Position current = reader_.position();
    const spool::Position end = landmarks_.back();
    landmarks_.pop_back();
    reader_.seek(landmarks_.back());
    for (spool::Item item; reader_.position() < end;) {
        if (!reader_.next(item)) throw Overtaken{};
        if (item.slot.tag() == spool::Tag::record && item.kind() == spool::RecordKind::definition &&
            spool::defines_known_kind(item.body)) {
            add(spool::decode<spool::Definition>(item.body));
        }
    }
    reader_.seek(current);
}

}  // namespace lockstep::store
