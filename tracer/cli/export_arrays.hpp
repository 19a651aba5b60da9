#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/command.hpp"
#include "cli/open_trace.hpp"

// export --to npy
namespace lockstep::cli {

struct ArrayOptions {
    std::optional<int64_t> finding;
    std::string comm;
    std::string seqs;
    std::string ranks;
    std::string buffer;
    std::optional<int64_t> peer;
    std::optional<int64_t> tag;
    std::optional<int64_t> id;

    void declare(Arguments& arguments);
    [[nodiscard]] bool chooses_messages() const { return peer || tag || id; }
    [[nodiscard]] bool any() const {
        return finding || !comm.empty() || !seqs.empty() || !ranks.empty() || !buffer.empty() || chooses_messages();
    }
};

// `output` is "-", a file or a folder.
void export_arrays(OpenedTrace& opened, const ArrayOptions& options, bool messages, const std::string& output);

}  // namespace lockstep::cli
