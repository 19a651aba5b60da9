#include "spool/codec.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace lockstep::spool {

static_assert(std::endian::native == std::endian::little, "spools and traces are little-endian");

constexpr size_t longest_number = 10;

uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

void ByteSink::spill() { spilled_.append(room_, std::exchange(used_, 0)); }

void ByteSink::put_long_number(uint64_t number) {
    if (used_ > sizeof room_ - longest_number) [[unlikely]]
        spill();
    size_t used = used_;
    for (; number >= 0x80; number >>= 7) room_[used++] = static_cast<char>(number | 0x80);
    room_[used] = static_cast<char>(number);
    used_ = used + 1;
}

void ByteSink::put_bytes(std::string_view bytes) {
    if (bytes.size() <= sizeof room_ - used_) {
        used_ += bytes.copy(room_ + used_, bytes.size());
    } else {
        spill();
        spilled_ += bytes;
    }
}

std::string_view ByteSink::bytes() {
    if (spilled_.empty()) return {room_, used_};
    spill();
    return spilled_;
}

void Encoder::put(Key key) { fields_.put_bytes({reinterpret_cast<const char*>(&key.value), sizeof key.value}); }

void Encoder::put(const std::string& text) {
    put_number(text.size());
    fields_.put_bytes(text);
}

std::string_view Encoder::finish() {
    if (addition_count_ > 0) {
        put_number(std::exchange(addition_count_, 0));
        fields_.put_bytes(additions_.bytes());
    }
    return fields_.bytes();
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
