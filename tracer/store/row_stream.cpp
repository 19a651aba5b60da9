#include "store/row_stream.hpp"

#include <cstring>
#include <utility>

namespace lockstep::store {
namespace {

constexpr size_t piece_bytes = 4 << 20;
constexpr uint8_t end_of_stream = 0xff;
// Most numbers are small, and then stand in the place of their type.
constexpr uint8_t first_small_number = 4;

template <typename Number>
void append(std::string& bytes, Number number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

}  // namespace

void RowSender::put(uint8_t kind, std::span<const Parameter> values) {
    if (piece_.size() >= piece_bytes) {
        sent_ += piece_.size();
        send_(std::exchange(piece_, {}));
    }
    append(piece_, kind);
    append<uint8_t>(piece_, values.size());
    for (const auto& [type, integer, bytes] : values) {
        const bool is_integer = type == Parameter::Type::integer;
        if (is_integer && integer >= 0 && integer <= UINT8_MAX - first_small_number) {
            append<uint8_t>(piece_, first_small_number + integer);
            continue;
        }
        append(piece_, type);
        if (is_integer) {
            append(piece_, integer);
        } else if (type != Parameter::Type::null) {
            append<uint32_t>(piece_, bytes.size());
            piece_ += bytes;
        }
    }
}

void RowSender::finish() {
    append(piece_, end_of_stream);
    send_(std::exchange(piece_, {}));
}

std::string_view RowReceiver::take(size_t count) {
    if (count > rest_.size()) throw Error{"a worker's message ends early; do all hosts have the same Lockstep?"};
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
}

template <typename Number>
Number RowReceiver::take_number() {
    Number number{};
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
    return number;
}

bool RowReceiver::next() {
    if (rest_.empty()) rest_ = piece_ = receive_();
    kind_ = take_number<uint8_t>();
    if (kind_ == end_of_stream) return false;
    values_.assign(take_number<uint8_t>(), std::nullopt);
    for (Parameter& value : values_) {
        const auto code = take_number<uint8_t>();
        if (code >= first_small_number) {
            value = code - first_small_number;
            continue;
        }
        value.type = static_cast<Parameter::Type>(code);
        if (value.type == Parameter::Type::integer) {
            value.integer = take_number<int64_t>();
        } else if (value.type != Parameter::Type::null) {
            value.bytes = take(take_number<uint32_t>());
        }
    }
    return true;
}

}  // namespace lockstep::store
