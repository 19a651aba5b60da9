#include "cli/export_page.hpp"

#include <filesystem>

#include "formats/export_html.hpp"
#include "model/error.hpp"

namespace lockstep::cli {

void PageOptions::declare(Arguments& arguments) {
    arguments.option("--source", source_folders, "FOLDER",
                     "In html, take the lines that the trace lacks from the source files in this folder");
    suppress.declare(arguments);
}

void PageOptions::check(const std::string& format) const {
    if (format != "html" && !(source_folders.empty() && suppress.files.empty()))
        throw Error{"--source and --suppress are only for --to html"};
    for (const std::string& folder : source_folders) {
        if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored))
            throw Error{"--source " + folder + " is not a folder"};
    }
}

void export_page(OpenedTrace& opened, const std::string& trace_path, const PageOptions& options, const TextSink& sink) {
    SourceFinder source{opened.file() != nullptr ? opened.file()->read_source() : KeptSource{},
                        {.folders = options.source_folders}};
    // The reader will have the trace in some other folder, if at all.
    const std::filesystem::path path = (std::filesystem::absolute(trace_path) / "").lexically_normal().parent_path();
    export_html(opened.run(), trace_path == "-" ? "" : path.filename(), source, sink);
}

}  // namespace lockstep::cli
