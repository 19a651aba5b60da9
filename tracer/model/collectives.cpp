#include "model/collectives.hpp"

#include <algorithm>
#include <cctype>

namespace lockstep {
namespace {

constexpr bool rows_follow_the_enum() {
    for (size_t row = 0; row < op_count; ++row) {
        if (static_cast<size_t>(collective_table[row].op) != row) return false;
    }
    return true;
}
static_assert(rows_follow_the_enum(), "every Op needs a row, in the order of the enumerators");

std::string lower_case(std::string_view text) {
    std::string result{text};
    std::ranges::transform(result, result.begin(), [](unsigned char letter) { return std::tolower(letter); });
    return result;
}

}  // namespace

std::string display_name(Op op, Form form) {
    std::string name{info(op).name};
    switch (form) {
        case Form::blocking: break;
        case Form::nonblocking:
            if (info(op).family == Family::data) return "I" + lower_case(name);
            return name.insert(name.find('_') + 1, "i");
        case Form::persistent_init: return name + "_init";
        case Form::persistent_start: return name + "_start";
    }
    return name;
}

std::string op_name(Op op, Form form) { return lower_case(display_name(op, form)); }

std::optional<Op> op_named(std::string_view name) {
    const std::string wanted = lower_case(name);
    for (const CollectiveInfo& row : collective_table) {
        if (lower_case(row.name) == wanted) return row.op;
    }
    return std::nullopt;
}

}  // namespace lockstep
