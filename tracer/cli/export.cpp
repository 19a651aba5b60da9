#include "formats/export.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "cli/command.hpp"
#include "cli/export_arrays.hpp"
#include "cli/export_page.hpp"
#include "cli/open_trace.hpp"
#include "formats/export_otf2.hpp"
#include "model/error.hpp"
#include "model/text.hpp"

namespace lockstep::cli {
namespace {

struct Options {
    std::string trace;
    std::string format;
    std::string output = "-";
    bool messages = false;
    PageOptions page;
    ArrayOptions arrays;
};

void write_export(OpenedTrace& opened, const Options& options, std::FILE* stream, const std::string& name) {
    const CheckedRun& run = opened.run();
    const auto fail = [&] { throw Error{"cannot write " + name + ": " + std::strerror(errno)}; };
    if (stream == nullptr) fail();
    const TextSink sink = [&](std::string_view text) {
        if (std::fwrite(text.data(), 1, text.size(), stream) != text.size()) fail();
    };
    if (options.format == "csv") {
        // Each piece is a row.
        const TextSink to_terminal = [&](std::string_view row) {
            sink(printable(row.substr(0, row.size() - 1)) + "\n");
        };
        (options.messages ? export_messages_csv : export_csv)(run, isatty(fileno(stream)) != 0 ? to_terminal : sink);
    } else if (options.format == "html") {
        export_page(opened, options.trace, options.page, sink);
    } else {
        export_perfetto(run, sink);
    }
    if (std::fflush(stream) != 0) fail();
}

int run_export(const Options& options) {
    if (options.format.empty()) throw Error{"say which format: --to html, perfetto, otf2, csv or npy"};
    if (options.format != "npy" && options.arrays.any()) throw Error{"only --to npy can choose a part of the trace"};
    options.page.check(options.format);
    OpenedTrace opened{options.trace, options.format == "html" ? options.page.suppress.read() : Suppressions{}};
    std::error_code error;
    const bool is_file = options.output != "-" && std::filesystem::is_regular_file(options.output, error);
    if (is_file && (std::filesystem::equivalent(options.trace, options.output, error) || is_trace(options.output))) {
        throw Error{"the export would replace " + options.output + ", a trace or its log; give -o another name"};
    }
    if (options.format == "npy") {
        export_arrays(opened, options.arrays, options.messages, options.output);
        return exit_clean;
    }
    if (options.format == "otf2") {
        if (options.output == "-") throw Error{"an OTF2 archive is several files; name a folder for them with -o"};
        export_otf2(opened.run(), options.output);
        return exit_clean;
    }
    if (options.output == "-") {
        write_export(opened, options, stdout, "to standard output");
        return exit_clean;
    }
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{std::fopen(options.output.c_str(), "we"), std::fclose};
    write_export(opened, options, file.get(), options.output);
    return exit_clean;
}

Action declare(Arguments& arguments) {
    auto options = std::make_shared<Options>();
    arguments.required("TRACE", options->trace, "A trace, or logs that import reads");
    arguments.choice("--to", options->format, {"html", "perfetto", "otf2", "csv", "npy"},
                     "A web page with the verdict, Chrome trace JSON for Perfetto, an archive for Vampir, a row per "
                     "call, or recorded buffers for NumPy");
    arguments.flag("--messages", options->messages, "In CSV and npy, the sends and receives in place of the calls");
    arguments.option("-o,--output", options->output, "FILE",
                     "Where to write; standard output by default. A folder for otf2, and for several buffers in npy");
    options->arrays.declare(arguments);
    options->page.declare(arguments);
    return [options] { return run_export(*options); };
}

const Command command{"export", "Write a trace as a web page, for Perfetto, as OTF2 or CSV, or for NumPy", declare};

}  // namespace
}  // namespace lockstep::cli
