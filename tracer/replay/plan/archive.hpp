#pragma once

#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "model/error.hpp"

// The bytes that `lockstep replay` and its executor exchange. Both come from one build, so there is no format to keep.
// A type takes part through one function for both directions: `void fields(auto& archive, T& value)`.
namespace lockstep::replay {

template <typename T>
concept Plain = std::is_trivially_copyable_v<T>;

class Writer {
public:
    template <typename... Values>
    void operator()(const Values&... values) {
        (put(values), ...);
    }
    [[nodiscard]] const std::string& bytes() const { return bytes_; }

private:
    template <typename T>
    void put(const T& value) {
        if constexpr (Plain<T>) {
            bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
        } else {
            fields(*this, const_cast<T&>(value));
        }
    }
    void put(const std::string& text) {
        put(text.size());
        bytes_ += text;
    }
    template <typename T>
    void put(const std::vector<T>& values) {
        put(values.size());
        for (const T& value : values) put(value);
    }
    template <typename T>
    void put(const std::optional<T>& value) {
        put(value.has_value());
        if (value) put(*value);
    }
    // What is shared is written once, and then referred to by number.
    template <typename T>
    void put(const std::shared_ptr<const T>& pointer) {
        const auto [entry, is_new] = shared_.try_emplace(pointer.get(), shared_.size());
        put(entry->second);
        if (is_new) put(*pointer);
    }

    std::string bytes_;
    std::unordered_map<const void*, size_t> shared_{{nullptr, 0}};
};

class Reader {
public:
    explicit Reader(std::string_view bytes) : rest_{bytes} {}
    // Throws Error if the bytes end early.
    template <typename... Values>
    void operator()(Values&... values) {
        (get(values), ...);
    }
    [[nodiscard]] std::string_view rest() const { return rest_; }

private:
    std::string_view take(size_t bytes) {
        if (bytes > rest_.size()) throw Error{"one of the replay's own files is cut short"};
        const std::string_view taken = rest_.substr(0, bytes);
        rest_.remove_prefix(bytes);
        return taken;
    }
    template <typename T>
    T next() {
        T value{};
        get(value);
        return value;
    }
    template <typename T>
    void get(T& value) {
        if constexpr (Plain<T>) {
            std::memcpy(&value, take(sizeof value).data(), sizeof value);
        } else {
            fields(*this, value);
        }
    }
    void get(std::string& text) { text = take(next<size_t>()); }
    template <typename T>
    void get(std::vector<T>& values) {
        for (auto left = next<size_t>(); left > 0; --left) get(values.emplace_back());
    }
    template <typename T>
    void get(std::optional<T>& value) {
        if (next<bool>()) value = next<T>();
    }
    template <typename T>
    void get(std::shared_ptr<const T>& pointer) {
        const auto number = next<size_t>();
        if (number == shared_.size()) {
            const auto made = std::make_shared<T>();
            shared_.push_back(made);
            get(*made);
        }
        pointer = std::static_pointer_cast<const T>(shared_.at(number));
    }

    std::string_view rest_;
    std::vector<std::shared_ptr<const void>> shared_{nullptr};
};

}  // namespace lockstep::replay
