#include <unistd.h>

#include <charconv>
#include <limits>
#include <memory>

#include "analysis/listing.hpp"
#include "cli/command.hpp"
#include "cli/open_trace.hpp"
#include "cli/suppress_option.hpp"
#include "model/error.hpp"

namespace lockstep::cli {
namespace {

struct Options {
    std::string path;
    std::string comm;
    std::string seqs;
    std::string ranks;
    bool every = false;
    bool messages = false;
    SuppressOption suppress;
};

// "38", "30-40" or "30-"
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

int show(const Options& options) {
    if (options.messages && !options.seqs.empty())
        throw Error{"messages have no sequence numbers; choose them with --comm and --rank"};
    ListingOptions listing{.comm = options.comm, .fold_repeats = !options.every, .colour = wants_colour(STDOUT_FILENO)};
    if (!options.seqs.empty()) listing.seqs = parse_range(options.seqs, "--seq");
    for (std::string_view rest = options.ranks; !rest.empty();) {
        const size_t comma = std::min(rest.find(','), rest.size());
        listing.ranks.push_back(parse_range(rest.substr(0, comma), "--rank"));
        rest.remove_prefix(std::min(comma + 1, rest.size()));
    }
    const OpenedTrace opened{options.path, options.suppress.read()};
    (options.messages ? write_message_listing : write_listing)(opened.run(), listing, print);
    return exit_clean;
}

Action declare(Arguments& arguments) {
    auto options = std::make_shared<Options>();
    arguments.required("TRACE", options->path, "A trace, or logs that `lockstep import` reads");
    arguments.option("--comm", options->comm, "NAME", "Only this communicator");
    arguments.option("--seq", options->seqs, "RANGE", "Only these sequence numbers, such as 38 or 30-40");
    arguments.option("--rank", options->ranks, "LIST", "Only these world ranks, such as 0,2-3");
    arguments.flag("--every", options->every, "Give repeated calls a line each");
    arguments.flag("--messages", options->messages, "List the sends and receives in place of the calls");
    options->suppress.declare(arguments);
    return [options] { return show(*options); };
}

const Command command{"show", "List the ranks' calls side by side", declare};

}  // namespace
}  // namespace lockstep::cli
