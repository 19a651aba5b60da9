#include "store/strip.hpp"

#include <cstdio>
#include <memory>

#include "analysis/call_fields.hpp"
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
        const Stripped removed = strip_trace(options->trace, options->output, options->checksums);
        std::string summary = printable(options->output.empty() ? options->trace : options->output) + ": removed " +
                              counted(removed.buffers, "recorded buffer");
        if (options->checksums) summary += " and all checksums";
        if (removed.source_lines > 0)
            summary += (removed.texts > 0 ? ", " : ", and ") + counted(removed.source_lines, "source line");
        if (removed.texts > 0) summary += ", and " + counted(removed.texts, "error text");
        std::puts(summary.c_str());
        return exit_clean;
    };
}

const Command command{"strip", "Remove the job's data, source lines and exception texts from a trace, for sharing",
                      declare};

}  // namespace
}  // namespace lockstep::cli
