#pragma once

#include <string>
#include <vector>

#include "cli/open_trace.hpp"
#include "cli/suppress_option.hpp"
#include "formats/output.hpp"

namespace lockstep::cli {

// What only `export --to html` takes.
struct PageOptions {
    std::vector<std::string> source_folders;
    SuppressOption suppress;

    void declare(Arguments& arguments);
    // Throws Error if one is wrong, or is given for another format.
    void check(const std::string& format) const;
};

void export_page(OpenedTrace& opened, const std::string& trace_path, const PageOptions& options, const TextSink& sink);

}  // namespace lockstep::cli
