#include "store/contexts.hpp"

#include "model/hash.hpp"
#include "store/history.hpp"

namespace lockstep::store {
namespace {

uint64_t family_of(const ContextRow& row, const Fingerprint& fingerprint) {
    return hash_of(row.comm.value_or(-1), row.member, row.call_site.value_or(Key{}).value, hash_text(row.label),
                   row.thread, row.nesting, Variant::family_of(fingerprint));
}

}  // namespace

StoredContext ContextReader::read(int64_t number) {
    std::optional<Variant> variant = variants_.find(number);
    if (!variant) return {last_ = read_context(database_, process_, number)};
    const int64_t base = number - static_cast<int64_t>(variant->numbers[Variant::base_distance]);
    auto known = bases_.find(base);
    if (known == bases_.end()) known = bases_.emplace(base, read_context(database_, process_, base)).first;
    return {known->second, std::move(variant)};
}

ContextWriter::ContextWriter(Database& database, int64_t process)
    : database_{database},
      process_{process},
      variants_{database, process},
      definitions_{[this](const spool::Definition& definition) {
          if (definition.kind == spool::DefinitionKind::fingerprint) {
              write_fingerprint(database_, definition.key, *being_written_, definition.body);
          } else {
              write_part(database_, definition.key, definition.body);
          }
          group_.keys.push_back(definition.key);
          group_.bytes += bytes_per_keyed_row + bytes_for_body(definition.body.size());
      }} {}

void ContextWriter::write(ContextRow row, const Fingerprint& fingerprint) {
    group_.bytes += bytes_per_context + bytes_for_body(row.label.size());
    if (std::optional<Variant> variant = Variant::of(fingerprint)) {
        const auto [base, is_first] = bases_by_family_.try_emplace(family_of(row, fingerprint), row.number);
        if (!is_first) {
            variant->numbers[Variant::base_distance] = row.number - base->second;
            group_.bytes += bytes_for_body(variant->vectors.size());
            return variants_.append(row.number, std::move(*variant));
        }
    }
    being_written_ = &fingerprint;
    row.fingerprint = definitions_.define(fingerprint);
    write_context(database_, row);
}

void ContextWriter::resume(int64_t first_context) {
    spool::DefinitionReader definitions{[this](Key key) { return read_part(database_, key); }};
    for (Rows rows =
             database_.query(LOCKSTEP_SELECT_CONTEXTS "WHERE process = ? AND number >= ? ORDER BY number DESC LIMIT 64",
                             {process_, first_context});
         rows.next();) {
        const ContextRow row = read_context(rows);
        const Fingerprint fingerprint = definitions.fingerprint(read_fingerprint(database_, row.fingerprint));
        if (Variant::of(fingerprint)) bases_by_family_.try_emplace(family_of(row, fingerprint), row.number);
    }
}

ContextWriter::Group ContextWriter::finish_group() {
    variants_.flush();
    definitions_.forget();
    bases_by_family_.clear();
    return std::exchange(group_, {});
}

}  // namespace lockstep::store
