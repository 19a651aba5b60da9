#pragma once

#include "analysis/recorded_values.hpp"
#include "cli/open_trace.hpp"

namespace lockstep::cli {

// Empty for logs. The trace must outlive it.
[[nodiscard]] inline DataReader data_reader_of(OpenedTrace& opened) {
    const TraceFile* const file = opened.file();
    return file != nullptr ? [file](uint64_t key) { return file->read_data(key); } : DataReader{};
}

}  // namespace lockstep::cli
