#include <unistd.h>

#include <memory>

#include "analysis/listing.hpp"
#include "cli/command.hpp"
#include "cli/number_ranges.hpp"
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

int show(const Options& options) {
    if (options.messages && !options.seqs.empty())
        throw Error{"messages have no sequence numbers; choose them with --comm and --rank"};
    ListingOptions listing = chosen_calls(options.comm, options.seqs, options.ranks);
    listing.fold_repeats = !options.every;
    listing.colour = wants_colour(STDOUT_FILENO);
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
