#include "capture/front/thread_numbers.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <unordered_map>

#include "capture/front/kept_errno.hpp"
#include "model/ids.hpp"
#include "spool/file.hpp"

namespace lockstep::capture {
namespace {

// The kernel lists them oldest first. opendir would need malloc.
std::vector<long> living_threads() {
    std::vector<long> ids;
    const KeptErrno kept;
    const spool::File folder{"/proc/self/task", O_RDONLY};
    alignas(dirent64) char entries[2048];
    for (long bytes = 0; (bytes = syscall(SYS_getdents64, folder.descriptor(), entries, sizeof entries)) > 0;) {
        for (long at = 0; at < bytes;) {
            const auto* const entry = reinterpret_cast<const dirent64*>(entries + at);
            if (const long id = std::atol(entry->d_name); id != 0) ids.push_back(id);
            at += entry->d_reclen;
        }
    }
    return ids;
}

class Census {
public:
    // Threads that came and went in between never made a call.
    void take(bool number_new_threads) {
        const std::vector<long> ids = living_threads();
        if (ids.empty()) return;
        std::unordered_map<long, uint32_t> living;
        for (const long id : ids) {
            if (id == getpid()) continue;
            const auto known = numbers_.find(id);
            living[id] = known != numbers_.end() ? known->second : number_new_threads ? next_++ : no_id;
        }
        numbers_ = std::move(living);
    }
    [[nodiscard]] std::vector<ListedThread> list(const std::vector<long>& ids) const {
        std::vector<ListedThread> threads;
        uint32_t next = next_;
        for (const long id : ids) {
            if (const auto known = numbers_.find(id); known != numbers_.end()) {
                threads.push_back({id, known->second});
            } else {
                threads.push_back(id == getpid() ? ListedThread{id, 0} : ListedThread{id, next++, false});
            }
        }
        return threads;
    }
    [[nodiscard]] bool is_unnumbered(long id) const {
        const auto known = numbers_.find(id);
        return known != numbers_.end() && known->second == no_id;
    }
    uint32_t number_of(long id) {
        if (!numbers_.contains(id)) take(true);
        uint32_t& number = numbers_.try_emplace(id, no_id).first->second;
        if (number == no_id) number = next_++;
        return number;
    }
    bool claim_for_library(long id) {
        if (older_than_library.empty() || std::ranges::count(older_than_library, id) > 0) return false;
        numbers_[id] = no_id;
        return true;
    }

    std::mutex mutex;
    std::vector<long> older_than_library;  // empty unless one is starting

private:
    std::unordered_map<long, uint32_t> numbers_;
    uint32_t next_ = 1;
};

Census& census() {
    static Census& only = *[] {
        auto* const made = new Census;
        const auto unlock = [] { census().mutex.unlock(); };
        pthread_atfork([] { census().mutex.lock(); }, unlock, unlock);
        return made;
    }();
    return only;
}

// A signal may have interrupted the thread that holds it, so this gives up soon.
std::unique_lock<std::mutex> try_to_lock_census() {
    constexpr int most_tries = 50;
    std::unique_lock lock{census().mutex, std::try_to_lock};
    for (int tries = 1; !lock && tries < most_tries; ++tries) {
        usleep(1000);
        static_cast<void>(lock.try_lock());
    }
    return lock;
}

void take_census(bool number_new_threads) {
    const std::lock_guard lock{census().mutex};
    census().take(number_new_threads);
}

}  // namespace

uint32_t number_this_thread() {
    const long id = syscall(SYS_gettid);
    if (id == getpid()) return 0;
    const std::lock_guard lock{census().mutex};
    return census().number_of(id);
}

void start_unnumbered_threads(const std::function<void()>& start) {
    take_census(true);
    start();
    take_census(false);
}

void begin_library_threads() {
    const std::lock_guard lock{census().mutex};
    census().take(true);
    census().older_than_library = living_threads();
}

void end_library_threads() {
    const std::lock_guard lock{census().mutex};
    census().take(false);
    census().older_than_library.clear();
}

bool claim_thread_for_library() {
    const std::lock_guard lock{census().mutex};
    return census().claim_for_library(syscall(SYS_gettid));
}

std::vector<ListedThread> list_threads() {
    const std::vector<long> ids = living_threads();
    const std::lock_guard lock{census().mutex};
    return census().list(ids);
}

uint32_t peek_at_thread_number() {
    const long id = syscall(SYS_gettid);
    if (id == getpid()) return 0;
    std::vector<long> ids = living_threads();
    ids.push_back(id);
    const auto lock = try_to_lock_census();
    if (!lock) return no_id;
    const std::vector<ListedThread> threads = census().list(ids);
    return std::ranges::find(threads, id, &ListedThread::id)->number;
}

bool is_unnumbered_thread() noexcept {
    const long id = syscall(SYS_gettid);
    if (id == getpid()) return false;
    const auto lock = try_to_lock_census();
    return lock && census().is_unnumbered(id);
}

}  // namespace lockstep::capture
