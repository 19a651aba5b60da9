#include "formats/readers/document.hpp"

#include <nlohmann/json.hpp>

#include "formats/readers/scanner.hpp"

namespace lockstep::formats {
namespace {

// Fills a document from the events of the JSON parser.
class JsonEvents {
public:
    explicit JsonEvents(Document& document) : document_{document} {}

    bool null() { return put(Document::nothing); }
    bool boolean(bool value) { return put(document_.add_integer(value ? 1 : 0)); }
    bool number_integer(int64_t value) { return put(document_.add_integer(value)); }
    bool number_unsigned(uint64_t value) { return number_integer(std::min<uint64_t>(value, largest_number)); }
    // Tools that hold all numbers as doubles write large integers with an exponent.
    bool number_float(double value, const std::string& /*text*/) {
        return std::abs(value) < static_cast<double>(largest_number) ? number_integer(std::llround(value)) : null();
    }
    bool string(const std::string& text) { return put(document_.add_text(text)); }
    bool binary(const nlohmann::json::binary_t& /*bytes*/) { return null(); }
    bool key(const std::string& text) { return string(text); }
    bool start_object(size_t /*size*/) { return open(Document::Type::dictionary); }
    bool start_array(size_t /*size*/) { return open(Document::Type::list); }
    bool end_object() { return end_array(); }
    bool end_array() {
        open_.pop_back();
        return true;
    }
    static bool parse_error(size_t position, const std::string& /*token*/, const nlohmann::json::exception& /*why*/) {
        throw Error{"its JSON is cut off or damaged at byte " + std::to_string(position)};
    }

private:
    bool put(Document::Value value) {
        if (open_.empty()) {
            document_.root = value;
        } else {
            document_.append(open_.back(), value);
        }
        return true;
    }

    bool open(Document::Type type) {
        if (open_.size() == most_nesting) {
            throw LimitExceeded{"its JSON nests over " + std::to_string(most_nesting) +
                                " levels deep, as no dump does"};
        }
        const Document::Value container = document_.add_container(type);
        put(container);
        open_.push_back(container);
        return true;
    }

    Document& document_;
    std::vector<Document::Value> open_;
};

}  // namespace

Document::Document(size_t file_bytes) : nodes_(1), budget_{static_cast<int64_t>(file_bytes) * 64 + 100'000} {}

Document::Value Document::add(Node node) {
    if (nodes_.size() == most_dump_values) {
        throw LimitExceeded{"it holds over " + std::to_string(most_dump_values) +
                            " values; make a smaller dump with a lower TORCH_FR_BUFFER_SIZE"};
    }
    nodes_.push_back(node);
    return static_cast<Value>(nodes_.size() - 1);
}

Document::Value Document::add_integer(int64_t number) {
    return add({.content = std::clamp(number, -largest_number, largest_number), .type = Type::integer});
}

Document::Value Document::add_text(std::string_view text) {
    const auto start = static_cast<int64_t>(texts_.size());
    texts_ += text;
    return add({.content = start, .length = static_cast<uint32_t>(text.size()), .type = Type::text});
}

Document::Value Document::add_container(Type type) {
    children_.emplace_back();
    return add({.content = static_cast<int64_t>(children_.size() - 1), .type = type});
}

void Document::append(Value container, Value item) {
    if (type(container) != Type::list && type(container) != Type::dictionary) throw Error{"its pickle is damaged"};
    children_[nodes_[container].content].push_back(item);
}

void Document::spend(size_t steps) const {
    budget_ -= static_cast<int64_t>(steps);
    if (budget_ < 0) throw LimitExceeded{"it refers to the same values far more often than any dump does"};
}

std::optional<int64_t> Document::integer(Value value) const {
    if (type(value) == Type::integer) return nodes_[value].content;
    // Some JSON writers quote numbers, as PyTorch's own does in places.
    Scanner scanner{text(value)};
    const std::optional<int64_t> number = scanner.number();
    return scanner.rest().empty() ? number : std::nullopt;
}

std::string_view Document::text(Value value) const {
    const Node& node = nodes_[value];
    if (node.type != Type::text) return {};
    spend(node.length / 4);
    return std::string_view{texts_}.substr(node.content, node.length);
}

std::span<const Document::Value> Document::children(Value value, Type expected) const {
    if (type(value) != expected) return {};
    const std::vector<Value>& found = children_[nodes_[value].content];
    spend(found.size());
    return found;
}

std::span<const Document::Value> Document::items(Value list) const { return children(list, Type::list); }

std::span<const Document::Value> Document::keys_and_values(Value dictionary) const {
    const std::span<const Value> found = children(dictionary, Type::dictionary);
    return found.first(found.size() / 2 * 2);
}

Document::Value Document::field(Value dictionary, std::string_view key) const {
    const std::span<const Value> pairs = keys_and_values(dictionary);
    for (size_t at = 0; at < pairs.size(); at += 2) {
        if (nodes_[pairs[at]].length == key.size() && text(pairs[at]) == key) return pairs[at + 1];
    }
    return nothing;
}

std::string_view json_start(std::string_view text) {
    while (true) {
        text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
        if (!text.starts_with("```") && !text.starts_with("//")) return text;
        text.remove_prefix(std::min(text.find('\n'), text.size()));
    }
}

Document parse_json(std::string_view text) {
    text = json_start(text);
    take_trailing(text, "` \t\r\n");
    Document document{text.size()};
    JsonEvents events{document};
    constexpr bool allow_comments = true;
    nlohmann::json::sax_parse(text, &events, nlohmann::json::input_format_t::json, true, allow_comments);
    return document;
}

}  // namespace lockstep::formats
