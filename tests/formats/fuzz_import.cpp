// libFuzzer's entry point for every reader. CMakeLists.txt says how to build it.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "formats/import.hpp"
#include "model/error.hpp"

namespace {

// Parts the input into several ranks' files.
constexpr std::string_view file_separator = "\n--rank--\n";

// What the analysis relies on.
void check_lanes(const lockstep::Trace& trace) {
    for (const lockstep::Comm& comm : trace.comms) {
        for (const lockstep::Member& member : comm.members) {
            for (uint32_t at = 1; at < member.calls.size(); ++at) {
                if (member.calls.seq_at(at) <= member.calls.seq_at(at - 1)) std::abort();
            }
        }
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::filesystem::path folder =
        std::filesystem::temp_directory_path() / ("lockstep-fuzz-" + std::to_string(getpid()));
    std::filesystem::create_directory(folder);
    std::string_view rest{reinterpret_cast<const char*>(data), size};
    for (int rank = 0; rank < 4 && !rest.empty(); ++rank) {
        const std::string_view content = rest.substr(0, rest.find(file_separator));
        std::ofstream{folder / ("rank_" + std::to_string(rank)), std::ios::binary} << content;
        rest.remove_prefix(std::min(rest.size(), content.size() + file_separator.size()));
    }
    try {
        check_lanes(lockstep::import_logs({folder}));
    } catch (const lockstep::Error& error) {
        // Anything else that is thrown is a fault of the reader.
        if (std::string_view{error.what()}.starts_with("a call names a communicator")) std::abort();
    }
    std::filesystem::remove_all(folder);
    return 0;
}
