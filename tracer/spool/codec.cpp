#include "spool/codec.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace lockstep::spool {

static_assert(std::endian::native == std::endian::little, "spools and traces are little-endian");

uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

void Encoder::put_number(uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes.push_back(static_cast<char>(number | 0x80));
    bytes.push_back(static_cast<char>(number));
}

void Encoder::put(Key key) { bytes.append(reinterpret_cast<const char*>(&key.value), sizeof key.value); }

void Encoder::put(const std::string& text) {
    put_number(text.size());
    bytes += text;
}

std::string Encoder::finish() && {
    if (!additions_.empty()) put(additions_);
    return std::move(bytes);
}

std::vector<Addition> Decoder::trailing_additions() {
    std::vector<Addition> additions;
    if (!rest_.empty()) get(additions);
    require(std::ranges::is_sorted(additions, {}, &Addition::structure));
    return additions;
}

std::span<const std::string> Decoder::added_fields() const {
    const auto found = std::ranges::lower_bound(additions_, structures_, {}, &Addition::structure);
    if (found == additions_.end() || found->structure != structures_) return {};
    return found->fields;
}

void Decoder::require(bool condition) {
    if (!condition) throw Damage{"a record is incomplete or holds an impossible value"};
}

uint64_t Decoder::get_number() {
    uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
        require(shift < 64);
        const auto byte = static_cast<unsigned char>(take(1)[0]);
        number |= uint64_t{byte & 0x7fU} << shift;
        if (byte < 0x80) return number;
    }
}

std::string_view Decoder::take(uint64_t count) {
    require(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
}

void Decoder::get(Key& key) { std::memcpy(&key.value, take(sizeof key.value).data(), sizeof key.value); }

}  // namespace lockstep::spool
