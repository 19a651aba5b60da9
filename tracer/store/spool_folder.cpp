#include "store/spool_folder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <system_error>
#include <thread>

#include "spool/location.hpp"
#include "store/folder.hpp"
#include "store/supervisor.hpp"

namespace lockstep::store {

namespace fs = std::filesystem;

OpenedSpool open_spool_file(const std::string& path, bool job_ended) {
    OpenedSpool opened{{path}};
    try {
        opened.reader = spool::Reader::open(path, job_ended);
        if (opened.reader) opened.header = {path, true, opened.reader->identity()};
    } catch (const spool::Unreadable& error) {
        opened.header.problem = error.what();
    } catch (const Error& error) {
        opened.header.problem = std::string{error.what()} + "; remove it to go on without it";
        opened.header.is_refused = true;
    }
    return opened;
}

// Each removal waits for the disk or the file server, so many files go faster side by side.
void remove_files(const std::vector<std::string>& paths) {
    std::atomic<size_t> next = 0;
    const auto remove_some = [&] {
        for (size_t index = next++; index < paths.size(); index = next++) unlink(paths[index].c_str());
    };
    std::vector<std::jthread> threads;
    try {
        while (threads.size() < std::min<size_t>(paths.size() / 128, 7)) threads.emplace_back(remove_some);
    } catch (const std::system_error&) {
        // This thread can do it all.
    }
    remove_some();
}

bool remove_spool(const std::string& folder) {
    if (!spool_files(folder).empty()) return false;
    std::error_code ignored;
    for (fs::directory_iterator entry{folder, ignored}; entry != fs::directory_iterator{}; entry.increment(ignored)) {
        const fs::path& path = entry->path();
        if (path.extension() == spool::guard_stop_suffix) unlink(path.c_str());
        const bool abandoned = path.extension() == ".new" && !spool::File{path, O_RDONLY}.held().value_or(false);
        if (abandoned || path.extension() == Supervisor::file_suffix || path.filename() == spool::claim_file_name ||
            path.filename() == spool::warned_file_name || path.filename() == spool::request_file_name) {
            unlink(path.c_str());
        }
    }
    rmdir(folder.c_str());
    return true;
}

}  // namespace lockstep::store
