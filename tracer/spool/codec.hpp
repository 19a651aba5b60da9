#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "model/error.hpp"

// Values as bytes, for spools and traces alike. Integers are LEB128, signed ones zigzagged first; a Key is 8 bytes; a
// text or list follows its length; a structure is the fields that its `fields` function names, in that order.
namespace lockstep::spool {

// Thrown for bytes that no writer produces. The catcher adds the file's name.
class Damage : public Error {
public:
    using Error::Error;
};

// A 64-bit hash that stands for some content.
struct Key {
    uint64_t value = 0;
};

[[nodiscard]] uint64_t checksum(std::string_view bytes);

// An enumeration is encodable if a function `last_of` beside it gives its last value.
template <typename Enum>
inline constexpr Enum last_enumerator = last_of(Enum{});
// Specialise this to make a structure encodable.
template <typename Structure>
struct Layout;

class Encoder {
public:
    template <typename... Values>
    void operator()(const Values&... values) {
        (put(values), ...);
    }
    std::string bytes;

private:
    void put_number(uint64_t number);
    void put(Key key);
    void put(const std::string& text);
    template <typename Value>
    void put(const std::vector<Value>& values) {
        put_number(values.size());
        for (const Value& value : values) put(value);
    }
    template <typename Value>
    void put(const std::optional<Value>& value) {
        put(value.has_value());
        if (value) put(*value);
    }
    template <typename Value>
    void put(const Value& value) {
        if constexpr (std::is_class_v<Value>) {
            Layout<Value>::fields(*this, value);
        } else if constexpr (std::is_signed_v<Value>) {
            put_number(static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(int64_t{value} >> 63));
        } else {
            put_number(static_cast<uint64_t>(value));
        }
    }
};

// Throws Damage where the bytes end early or a value is out of its type's range.
class Decoder {
public:
    explicit Decoder(std::string_view bytes) : rest_{bytes} {}
    template <typename... Values>
    void operator()(Values&... values) {
        (get(values), ...);
    }

private:
    static void require(bool condition);
    uint64_t get_number();
    std::string_view take(uint64_t count);
    void get(Key& key);
    void get(std::string& text) { text = take(get_number()); }
    template <typename Value>
    void get(std::vector<Value>& values) {
        const uint64_t count = get_number();
        require(count <= rest_.size());
        values.clear();
        while (values.size() < count) {
            Value value{};
            get(value);
            values.push_back(std::move(value));
        }
    }
    template <typename Value>
    void get(std::optional<Value>& value) {
        value.reset();
        if (get_number() != 0) get(value.emplace());
    }
    template <typename Value>
    void get(Value& value) {
        if constexpr (std::is_class_v<Value>) {
            Layout<Value>::fields(*this, value);
        } else if constexpr (std::is_signed_v<Value>) {
            const uint64_t number = get_number();
            const auto wide = static_cast<int64_t>(number >> 1 ^ (0 - (number & 1)));
            value = static_cast<Value>(wide);
            require(value == wide);
        } else {
            const uint64_t number = get_number();
            if constexpr (std::is_enum_v<Value>) require(number <= static_cast<uint64_t>(last_enumerator<Value>));
            value = static_cast<Value>(number);
            require(static_cast<uint64_t>(value) == number);
        }
    }

    std::string_view rest_;
};

template <typename Value>
[[nodiscard]] std::string encode(const Value& value) {
    Encoder encoder;
    encoder(value);
    return std::move(encoder.bytes);
}

template <typename Value>
[[nodiscard]] Value decode(std::string_view bytes) {
    Value value{};
    Decoder{bytes}(value);
    return value;
}

}  // namespace lockstep::spool
