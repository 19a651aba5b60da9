#include "capture/front/thread_numbers.hpp"

#include <dirent.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "capture/front/kept_errno.hpp"
#include "model/ids.hpp"

namespace lockstep::capture {
namespace {

// The kernel lists them oldest first.
std::vector<long> living_threads() {
    std::vector<long> ids;
    const KeptErrno kept;
    const std::unique_ptr<DIR, int (*)(DIR*)> folder{opendir("/proc/self/task"), closedir};
    if (folder == nullptr) return ids;
    while (const dirent* entry = readdir(folder.get())) {
        if (const long id = std::atol(entry->d_name); id != 0) ids.push_back(id);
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
    [[nodiscard]] std::vector<ProgramThread> those_of_the_program(const std::vector<long>& ids) const {
        std::vector<ProgramThread> threads;
        for (const long id : ids) {
            if (const auto known = numbers_.find(id); known == numbers_.end()) {
                threads.push_back({id, id == getpid() ? 0 : no_id});
            } else if (known->second != no_id) {
                threads.push_back({id, known->second});
            }
        }
        return threads;
    }
    uint32_t number_of(long id) {
        if (!numbers_.contains(id)) take(true);
        uint32_t& number = numbers_.try_emplace(id, no_id).first->second;
        if (number == no_id) number = next_++;
        return number;
    }

    std::mutex mutex;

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

std::vector<ProgramThread> program_threads() {
    const std::vector<long> ids = living_threads();
    const std::lock_guard lock{census().mutex};
    return census().those_of_the_program(ids);
}

}  // namespace lockstep::capture
