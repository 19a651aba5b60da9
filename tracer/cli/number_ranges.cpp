#include "cli/number_ranges.hpp"

#include <charconv>

#include "model/error.hpp"

namespace lockstep::cli {
namespace {

NumberRange parse_range(std::string_view text, const std::string& option) {
    NumberRange range;
    const char* const end = text.data() + text.size();
    std::from_chars_result read = std::from_chars(text.data(), end, range.first);
    if (read.ptr == end) range.last = range.first;
    if (read.ec == std::errc{} && read.ptr != end && *read.ptr == '-' && ++read.ptr != end)
        read = std::from_chars(read.ptr, end, range.last);
    if (read.ec != std::errc{} || read.ptr != end || range.first < 0 || range.last < range.first) {
        throw Error{option + " takes a number or a range such as 30-40, not \"" + std::string{text} + "\""};
    }
    return range;
}

}  // namespace

ListingOptions chosen_calls(std::string comm, std::string_view seqs, std::string_view ranks) {
    ListingOptions chosen{.comm = std::move(comm)};
    if (!seqs.empty()) chosen.seqs = parse_range(seqs, "--seq");
    while (!ranks.empty()) {
        const size_t comma = std::min(ranks.find(','), ranks.size());
        chosen.ranks.push_back(parse_range(ranks.substr(0, comma), "--rank"));
        ranks.remove_prefix(std::min(comma + 1, ranks.size()));
    }
    return chosen;
}

}  // namespace lockstep::cli
