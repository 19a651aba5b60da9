#include "capture/front/thread_numbers.hpp"

#include <dirent.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <unordered_map>

#include "model/ids.hpp"

namespace lockstep::capture {
namespace {

class Census {
public:
    // The kernel lists a process's threads oldest first. Those that came and went in between never made a call.
    void take(bool number_new_threads) {
        DIR* folder = opendir("/proc/self/task");
        if (folder == nullptr) return;
        std::unordered_map<long, uint32_t> living;
        while (const dirent* entry = readdir(folder)) {
            const long id = std::atol(entry->d_name);
            if (id == 0 || id == getpid()) continue;
            const auto known = numbers_.find(id);
            living[id] = known != numbers_.end() ? known->second : number_new_threads ? next_++ : no_id;
        }
        closedir(folder);
        numbers_ = std::move(living);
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
    static Census& only = *new Census;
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

}  // namespace lockstep::capture
