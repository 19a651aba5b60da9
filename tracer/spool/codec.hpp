#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "model/error.hpp"

// Values as bytes, for spools and traces alike. Integers are LEB128, signed ones zigzagged first; a Key is 8 bytes; a
// text or list follows its length; a structure is the fields that its `fields` function names, in that order.
//
// A structure grows by `added(x.one, x.two)` at the end of its layout, wherever in a value it may be nested. Added
// fields follow the whole value, each with its length. So a reader skips those that it does not know, and those that
// the writer did not know keep their defaults.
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

// Lists a structure's fields once, for both directions. The structure is `x`.
#define LOCKSTEP_LAYOUT(Structure, ...)                                  \
    template <>                                                          \
    struct Layout<Structure> {                                           \
        static void fields(auto& coder, auto& x) { coder(__VA_ARGS__); } \
    }

template <typename... Fields>
struct Added {
    std::tuple<Fields&...> fields;
};
template <typename... Fields>
[[nodiscard]] Added<Fields...> added(Fields&... fields) {
    return {{fields...}};
}

// The added fields of one structure. A value's structures are counted in the order in which they end.
struct Addition {
    uint64_t structure = 0;
    std::vector<std::string> fields;
};
LOCKSTEP_LAYOUT(Addition, x.structure, x.fields);

template <typename Value>
[[nodiscard]] std::string encode(const Value& value);
template <typename Value>
[[nodiscard]] Value decode(std::string_view bytes);

// Gathers bytes, and takes no memory for the first few hundred. Most values are that small, and a job writes many.
class ByteSink {
public:
    void put_number(uint64_t number) {
        if (number >= 0x80 || used_ == sizeof room_) [[unlikely]]
            return put_long_number(number);
        room_[used_++] = static_cast<char>(number);
    }
    void put_bytes(std::string_view bytes);
    // The number as a text, which is its length and then its bytes.
    void put_as_text(uint64_t number) {
        put_number((std::bit_width(number | 1) + 6) / 7);
        put_number(number);
    }
    // It lasts until the next change.
    [[nodiscard]] std::string_view bytes();

private:
    void put_long_number(uint64_t number);
    void spill();

    std::string spilled_;
    size_t used_ = 0;
    char room_[256];
};

class Encoder {
public:
    template <typename... Values>
    void operator()(const Values&... values) {
        (put(values), ...);
    }
    // The bytes, with the added fields after them. They last as long as the encoder.
    [[nodiscard]] std::string_view finish();

private:
    template <typename Value>
    static uint64_t as_number(Value value) {
        if constexpr (std::is_signed_v<Value>) {
            return static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(int64_t{value} >> 63);
        } else {
            return static_cast<uint64_t>(value);
        }
    }
    // As an Addition.
    template <typename... Fields>
    void put(const Added<Fields...>& more) {
        ++addition_count_;
        additions_.put_number(structures_);
        additions_.put_number(sizeof...(Fields));
        std::apply([&](const auto&... field) { (put_added(field), ...); }, more.fields);
    }
    template <typename Field>
    void put_added(const Field& field) {
        if constexpr (requires { field.capacity(); }) {
            // A list or a text, which is then only its length.
            if (field.empty()) return additions_.put_as_text(0);
        }
        if constexpr (std::is_class_v<Field>) {
            Encoder apart;
            apart(field);
            const std::string_view bytes = apart.finish();
            additions_.put_number(bytes.size());
            additions_.put_bytes(bytes);
        } else {
            additions_.put_as_text(as_number(field));
        }
    }
    void put_number(uint64_t number) { fields_.put_number(number); }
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
            ++structures_;
        } else {
            put_number(as_number(value));
        }
    }

    ByteSink fields_;
    ByteSink additions_;
    uint64_t structures_ = 0;
    uint64_t addition_count_ = 0;
};

// Throws Damage where the bytes end early or a value is out of its type's range.
class Decoder {
public:
    explicit Decoder(std::string_view bytes, std::vector<Addition> additions = {})
        : rest_{bytes}, additions_{std::move(additions)} {}
    template <typename... Values>
    void operator()(Values&&... values) {
        (get(values), ...);
    }
    // What follows a whole value.
    [[nodiscard]] std::vector<Addition> trailing_additions();

private:
    template <typename... Fields>
    void get(Added<Fields...>& more) {
        const std::span<const std::string> stored = added_fields();
        size_t index = 0;
        const auto get_field = [&]<typename Field>(Field& field) {
            if (index < stored.size()) field = decode<Field>(stored[index++]);
        };
        std::apply([&](auto&... field) { (get_field(field), ...); }, more.fields);
    }
    [[nodiscard]] std::span<const std::string> added_fields() const;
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
            ++structures_;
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
    uint64_t structures_ = 0;
    std::vector<Addition> additions_;
};

template <typename Value>
[[nodiscard]] std::string encode(const Value& value) {
    Encoder encoder;
    encoder(value);
    return std::string{encoder.finish()};
}

template <typename Value>
[[nodiscard]] Value decode(std::string_view bytes) {
    Value value{};
    Decoder decoder{bytes};
    decoder(value);
    // Where the additions start is known only now.
    if (std::vector<Addition> additions = decoder.trailing_additions(); !additions.empty()) {
        Decoder{bytes, std::move(additions)}(value);
    }
    return value;
}

}  // namespace lockstep::spool
