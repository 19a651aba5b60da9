#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::formats {

// The plain data in a pickle or a JSON text. Values refer to each other by number, so one that a pickle shares is
// stored once. Sharing lets a small file stand for a huge tree: reading therefore has a budget in proportion to the
// file's size, and throws LimitExceeded beyond it. Asking a value for what it is not gives an empty answer.
class Document {
public:
    using Value = uint32_t;
    enum class Type : uint8_t { nothing, integer, text, list, dictionary };
    static constexpr Value nothing = 0;  // also stands for what no reader needs, such as a float

    explicit Document(size_t file_bytes);

    Value add_integer(int64_t number);
    Value add_text(std::string_view text);
    Value add_container(Type type);
    // A dictionary takes keys and values in turn.
    void append(Value container, Value item);

    [[nodiscard]] Type type(Value value) const { return nodes_[value].type; }
    [[nodiscard]] std::optional<int64_t> integer(Value value) const;
    [[nodiscard]] std::string_view text(Value value) const;
    [[nodiscard]] std::span<const Value> items(Value list) const;
    [[nodiscard]] std::span<const Value> keys_and_values(Value dictionary) const;
    [[nodiscard]] Value field(Value dictionary, std::string_view key) const;

    Value root = nothing;

private:
    struct Node {
        int64_t content = 0;  // the integer, or where the text or the children are
        uint32_t length = 0;
        Type type = Type::nothing;
    };

    Value add(Node node);
    void spend(size_t steps) const;
    [[nodiscard]] std::span<const Value> children(Value value, Type expected) const;

    std::vector<Node> nodes_;
    std::string texts_;
    std::vector<std::vector<Value>> children_;
    mutable int64_t budget_;
};

// Skips the blanks, comments and Markdown fences before a JSON text.
[[nodiscard]] std::string_view json_start(std::string_view text);

// Both throw Error. A pickle is read as data: one that names a class or a function is refused.
[[nodiscard]] Document parse_pickle(std::string_view bytes);
[[nodiscard]] Document parse_json(std::string_view text);

}  // namespace lockstep::formats
