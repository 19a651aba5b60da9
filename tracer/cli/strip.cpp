#include "store/strip.hpp"

#include <cstdio>
#include <memory>

#include "cli/command.hpp"
#include "model/text.hpp"

namespace lockstep::cli {
namespace {

Action declare(Arguments& arguments) {
    struct Options {
        std::string trace;
        std::string output;
        bool checksums = false;
    };
    const auto options = std::make_shared<Options>();
    arguments.required("TRACE", options->trace, "The trace");
    arguments.option("-o,--output", options->output, "COPY", "Write a stripped copy, and leave the trace as it is");
    arguments.flag("--checksums", options->checksums, "Remove the checksums too, which can give small buffers away");
    return [options] {
        const auto [buffers, texts] = strip_trace(options->trace, options->output, options->checksums);
        const std::string summary = printable(options->output.empty() ? options->trace : options->output) +
                                    ": removed " + std::to_string(buffers) +
                                    (buffers == 1 ? " recorded buffer" : " recorded buffers") +
                                    (options->checksums ? " and all checksums" : "") +
                                    (texts == 0   ? ""
                                     : texts == 1 ? ", and 1 error text"
                                                  : ", and " + std::to_string(texts) + " error texts");
        std::puts(summary.c_str());
        return exit_clean;
    };
}

const Command command{"strip", "Remove the job's data and exception texts from a trace, for sharing", declare};

}  // namespace
}  // namespace lockstep::cli
