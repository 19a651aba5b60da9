#include "store/lock_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <map>
#include <mutex>

#include "model/hash.hpp"
#include "spool/clock.hpp"
#include "spool/file.hpp"

namespace lockstep::store {
namespace {

namespace fs = std::filesystem;

constexpr int64_t second_ns = 1'000'000'000;
constexpr int64_t renew_after_ns = second_ns;
// Well below the minute for which a command waits for a lock.
constexpr int64_t dead_after_ns = 20 * second_ns;

// Equal for processes that see each other in /proc under the same numbers.
const std::string& own_host_prefix() {
    static const std::string prefix = [] {
        char host[256] = "";
        gethostname(host, sizeof host - 1);
        struct stat proc {};
        const uint64_t view = stat("/proc/self", &proc) == 0 ? proc.st_dev : spool::unix_ns();
        return std::to_string(hash_of(spool::boot_identity(), hash_text(host), view, getuid())) + "-";
    }();
    return prefix;
}

// How long this process has seen the file unchanged. The hosts' clocks may differ, so no two of them are compared.
int64_t unchanged_for_ns(const std::string& path, const timespec& changed) {
    static std::mutex mutex;
    static std::map<std::pair<std::string, int64_t>, int64_t> first_seen_ns;
    const std::scoped_lock lock{mutex};
    const int64_t now_ns = spool::monotonic_ns();
    const int64_t since_ns = first_seen_ns.try_emplace({path, changed.tv_sec}, now_ns).first->second;
    std::erase_if(first_seen_ns, [&](const auto& seen) { return now_ns - seen.second > 100 * dead_after_ns; });
    return now_ns - since_ns;
}

// A holder's shared file vouches for all its files, so that they count or lapse together.
bool holder_lives(fs::path file) {
    file.replace_extension(".s");
    // Opened, because NFS answers a stat from its cache.
    const spool::File opened{file, O_RDONLY};
    struct stat status {};
    if ((opened ? fstat(opened.descriptor(), &status) : stat(file.c_str(), &status)) != 0) {
        return errno != ENOENT && errno != ESTALE;
    }
    if (process_lives(file.filename().native()).value_or(true) &&
        unchanged_for_ns(file, status.st_mtim) < dead_after_ns) {
        return true;
    }
    unlink(file.c_str());
    return false;
}

}  // namespace

std::string own_process_name() {
    std::error_code ignored;
    return own_host_prefix() + fs::read_symlink("/proc/self", ignored).native() + "-";
}

std::optional<bool> process_lives(std::string_view name) {
    if (!name.starts_with(own_host_prefix())) return std::nullopt;
    name.remove_prefix(own_host_prefix().size());
    const std::string pid{name.substr(0, name.find('-'))};
    if (pid.empty()) return std::nullopt;
    // A process that has died has no program, even before its parent has noticed.
    return access(("/proc/" + pid + "/exe").c_str(), F_OK) == 0 || errno != ENOENT;
}

LockFolder::Answer LockFolder::take(Level level) {
    if (level == Level::shared) {
        renewed_ns_ = spool::monotonic_ns();
        holder_ = own_process_name() + std::to_string(hash_of(renewed_ns_, reinterpret_cast<uintptr_t>(this)));
        own_file_ = folder_ + "/" + holder_ + ".s";
        static_cast<void>(announce(level));
        if (!another_holds("x")) return Answer::granted;
        release_all();
        return Answer::busy;
    }
    if (!announce(Level::shared) || !announce(level)) return Answer::failed;
    if (!another_holds(level == Level::reserved ? "rx" : "srx")) return Answer::granted;
    if (level == Level::reserved) withdraw(level);
    return Answer::busy;
}

bool LockFolder::announce(Level level) {
    own_file_.back() = static_cast<char>(level);
    if (announced_.find(own_file_.back()) != std::string::npos) return true;
    // Whoever leaves last removes the folder, perhaps just after this one has found it.
    while (!spool::File{own_file_, O_WRONLY | O_CREAT}) {
        if (errno != ENOENT && errno != ESTALE) return false;
        struct stat status {};
        if (mkdir(folder_.c_str(), 0700) == 0) {
            // All who may write beside the trace may lock it.
            if (stat((folder_ + "/..").c_str(), &status) == 0) chmod(folder_.c_str(), status.st_mode & 02777);
        } else if (errno != EEXIST || (lstat(folder_.c_str(), &status) == 0 && !S_ISDIR(status.st_mode))) {
            return false;
        }
    }
    announced_ += own_file_.back();
    return true;
}

void LockFolder::withdraw(Level level) noexcept {
    if (std::erase(announced_, static_cast<char>(level)) == 0) return;
    own_file_.back() = static_cast<char>(level);
    unlink(own_file_.c_str());
}

void LockFolder::release_all_but_shared() noexcept {
    withdraw(Level::exclusive);
    withdraw(Level::reserved);
}

void LockFolder::release_all() noexcept {
    if (announced_.empty()) return;
    release_all_but_shared();
    withdraw(Level::shared);
    rmdir(folder_.c_str());
}

bool LockFolder::another_holds(std::string_view levels) const {
    bool held = false;
    std::error_code error;
    for (fs::directory_iterator entry{folder_, error}; entry != fs::directory_iterator{}; entry.increment(error)) {
        const fs::path& file = entry->path();
        const std::string extension = file.extension();
        if ((extension != ".s" && extension != ".r" && extension != ".x") || file.stem() == holder_) continue;
        if (holder_lives(file)) {
            held |= levels.find(extension.back()) != std::string_view::npos;
        } else {
            unlink(file.c_str());
        }
    }
    // A folder with this holder's file in it exists, so one that cannot be listed may hide anything.
    return held || (error && !announced_.empty() && error != std::errc::no_such_file_or_directory);
}

bool LockFolder::renew() noexcept {
    const int64_t now_ns = spool::monotonic_ns();
    if (announced_.empty() || now_ns - renewed_ns_ < renew_after_ns) return true;
    own_file_.back() = static_cast<char>(Level::shared);
    // Nobody takes a holder for dead this soon, so a file that is missing has been moved along with the trace.
    if (utimensat(AT_FDCWD, own_file_.c_str(), nullptr, 0) != 0 && now_ns - renewed_ns_ > dead_after_ns / 2) {
        return false;
    }
    renewed_ns_ = now_ns;
    return true;
}

}  // namespace lockstep::store
