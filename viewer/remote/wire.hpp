#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "model/error.hpp"

// Values as bytes that any machine reads alike. A struct takes part through a function fields(), which ties its
// members.
namespace lockstep::viewer {

class Damaged : public Error {
public:
    Damaged() : Error{"it sent damaged data"} {}
};

class WireWriter {
public:
    template <typename Number>
    requires std::integral<Number> || std::is_enum_v<Number>
    void put(Number number) {
        const auto whole = static_cast<int64_t>(number);
        uint64_t rest = static_cast<uint64_t>(whole) << 1 ^ static_cast<uint64_t>(whole >> 63);
        for (; rest >= 0x80; rest >>= 7) bytes += static_cast<char>(rest | 0x80);
        bytes += static_cast<char>(rest);
    }
    void put(double number) { put(std::bit_cast<int64_t>(std::isfinite(number) ? number : 0.0)); }
    void put(const std::string& text) {
        put(text.size());
        bytes += text;
    }
    template <typename Value>
    void put(std::optional<Value>& value) {
        put(value.has_value());
        if (value) put(*value);
    }
    template <typename Value>
    void put(std::vector<Value>& values) {
        put(values.size());
        for (Value& value : values) put(value);
    }
    template <typename Record>
    requires requires(Record record) { fields(record); }
    void put(Record& record) {
        std::apply([&](auto&... members) { (put(members), ...); }, fields(record));
    }

    std::string bytes;
};

// Throws Damaged.
class WireReader {
public:
    explicit WireReader(std::string_view bytes) : rest_{bytes} {}

    [[nodiscard]] bool at_end() const { return rest_.empty(); }
    [[nodiscard]] int64_t number() {
        uint64_t bits = 0;
        for (int shift = 0; shift < 64 && !at_end(); shift += 7) {
            const auto byte = static_cast<uint8_t>(rest_.front());
            rest_.remove_prefix(1);
            bits |= uint64_t{byte & 0x7fU} << shift;
            if (byte < 0x80) return static_cast<int64_t>(bits >> 1 ^ -(bits & 1));
        }
        throw Damaged{};
    }
    [[nodiscard]] int64_t number(int64_t least, int64_t most) {
        const int64_t value = number();
        if (value < least || value > most) throw Damaged{};
        return value;
    }
    // Of things that follow, each of which takes a byte or more.
    [[nodiscard]] size_t count() {
        const auto value = static_cast<uint64_t>(number());
        if (value > rest_.size()) throw Damaged{};
        return value;
    }

    template <typename Number>
    requires std::integral<Number> || std::is_enum_v<Number>
    void get(Number& value) { value = static_cast<Number>(number()); }
    template <std::floating_point Number>
    void get(Number& value) {
        value = static_cast<Number>(std::bit_cast<double>(number()));
        if (!std::isfinite(value)) throw Damaged{};
    }
    void get(std::string& text) {
        const size_t size = count();
        text = rest_.substr(0, size);
        rest_.remove_prefix(size);
    }
    template <typename Value>
    void get(std::optional<Value>& value) {
        if (number(0, 1) == 1) get(value.emplace());
    }
    template <typename Value>
    void get(std::vector<Value>& values) {
        for (size_t left = count(); left > 0; --left) get(values.emplace_back());
    }
    template <typename Record>
    requires requires(Record record) { fields(record); }
    void get(Record& record) {
        std::apply([&](auto&... members) { (get(members), ...); }, fields(record));
    }

private:
    std::string_view rest_;
};

}  // namespace lockstep::viewer
