#pragma once

#include <sys/types.h>

#include <atomic>
#include <string>

namespace lockstep::spool {

// A file that stays open inside a job, which may close any descriptor and get its number again for a file of its own.
// So the descriptor lies far above those that open() gives out, and is checked before each use.
class KeptFile {
public:
    KeptFile() = default;
    ~KeptFile();
    KeptFile(const KeptFile&) = delete;
    KeptFile& operator=(const KeptFile&) = delete;

    // Makes the file at `temporary_path`, from where the caller moves it to `path`. False, with errno set, on failure.
    [[nodiscard]] bool create(const std::string& temporary_path, const std::string& path);
    // As in File::hold, but the lock outlasts the descriptor.
    [[nodiscard]] bool holds_lock() const { return holds_lock_; }

    // The rest is safe in a signal handler. This gives -1 if the job has closed the descriptor.
    [[nodiscard]] int descriptor() const noexcept;
    // Opens the file again if need be; -1, with errno set, if that fails. Only for the job's own threads: any other
    // would take a low number, for a moment, from under the job's hands.
    int restore() noexcept;
    // For a forked child.
    void disown() noexcept;

private:
    [[nodiscard]] int keep(int opened) const noexcept;
    [[nodiscard]] bool is_ours(int descriptor) const noexcept;

    std::string path_;
    ino_t inode_ = 0;
    off_t mark_ = 0;  // the descriptor's position, which pwrite never moves. It is cheaper to ask for than the inode.
    std::atomic<int> descriptor_ = -1;
    bool holds_lock_ = false;
    void* lock_keeper_ = nullptr;
};

}  // namespace lockstep::spool
