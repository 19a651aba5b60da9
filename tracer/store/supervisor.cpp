#include "store/supervisor.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <filesystem>

#include "spool/location.hpp"
#include "store/lock_folder.hpp"

namespace lockstep::store {
namespace {

namespace fs = std::filesystem;

bool stands_for_live_process(const fs::path& file) {
    const std::optional<bool> held = spool::File{file, O_RDONLY}.held();
    if (held.value_or(false)) return true;
    // On its own host a lock, where there are any, also tells the file from a copy.
    if (const std::optional<bool> lives = process_lives(file.filename().native())) return *lives && !held.has_value();
    std::error_code error;
    const fs::file_time_type changed = fs::last_write_time(file, error);
    return !error && std::chrono::abs(fs::file_time_type::clock::now() - changed) < std::chrono::minutes{1};
}

}  // namespace

Supervisor::Supervisor(const std::string& trace)
    : name_{"/" + own_process_name() + file_suffix},
      first_folder_{spool::folder_of(trace)},
      file_{first_folder_ + name_, O_RDWR | O_CREAT} {
    static_cast<void>(file_.hold());
}

Supervisor::~Supervisor() {
    const std::string folder = spool_folder();
    // NFS would keep an open file under another name.
    file_ = {};
    if (!folder.empty()) unlink((folder + name_).c_str());
}

std::string Supervisor::spool_folder() const {
    if (access(first_folder_.c_str(), F_OK) == 0 || errno != ENOENT) return first_folder_;
    std::error_code error;
    const fs::path file = fs::read_symlink("/proc/self/fd/" + std::to_string(file_.descriptor()), error);
    return fs::exists(file, error) ? file.parent_path() : "";
}

void Supervisor::show_life() const { futimens(file_.descriptor(), nullptr); }

bool is_supervised(const std::string& trace) {
    std::error_code error;
    for (fs::directory_iterator entry{spool::folder_of(trace), error}; entry != fs::directory_iterator{};
         entry.increment(error)) {
        if (entry->path().extension() == Supervisor::file_suffix && stands_for_live_process(entry->path())) return true;
    }
    return false;
}

}  // namespace lockstep::store
