#include "store/fresh_samples.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <optional>
#include <unordered_map>

#include "spool/location.hpp"
#include "spool/reader.hpp"
#include "store/folder.hpp"

namespace lockstep {
namespace {

// Nothing for a process that will take no more samples.
std::optional<uint64_t> stamp_of(const std::string& path) try {
    const auto reader = spool::Reader::open(path, false);
    if (!reader || reader->liveness() != spool::Liveness::alive || reader->failure() != 0 ||
        reader->identity().snapshots.slot_bytes == 0) {
        return std::nullopt;
    }
    return reader->snapshot_stamp();
} catch (const Error&) {
    // The fold tells of such a file.
    return std::nullopt;
}

}  // namespace

int64_t request_samples(const std::string& trace, double seconds) {
    const std::string folder = spool::folder_of(store::trace_named_by(trace));
    if (access(folder.c_str(), R_OK | X_OK) != 0) return 0;
    std::unordered_map<std::string, uint64_t> awaited;
    for (const std::string& path : store::spool_files(folder)) {
        if (const std::optional<uint64_t> stamp = stamp_of(path)) awaited[path] = *stamp;
    }
    if (awaited.empty()) return 0;
    // A byte more shows even where times have only whole seconds.
    const spool::File request{folder + "/" + spool::request_file_name, O_WRONLY | O_CREAT | O_APPEND};
    if (!request || write(request.descriptor(), "\n", 1) != 1) return std::ssize(awaited);
    fdatasync(request.descriptor());
    const int64_t start_ns = spool::monotonic_ns();
    while (!awaited.empty() && static_cast<double>(spool::monotonic_ns() - start_ns) < seconds * 1e9) {
        usleep(100'000);
        std::erase_if(awaited, [](const auto& process) { return stamp_of(process.first) != process.second; });
    }
    return std::ssize(awaited);
}

}  // namespace lockstep
