#include "capture/front/busy_threads.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "capture/front/thread_numbers.hpp"
#include "capture/stacks/scratch_memory.hpp"
#include "capture/stacks/thread_state.hpp"
#include "model/process.hpp"

namespace lockstep::capture {
namespace {

// It computes, reads a disk or sleeps for a set time. Idle pools and event loops wait on locks and descriptors instead.
bool is_busy(long id) {
    const char state = status_of(id).state;
    return state == 'R' || state == 'D' || (state == 'S' && block_of(id).value_or(Block{}).is_timed_sleep());
}

}  // namespace

uint64_t BusyThreads::look(spool::Position head) noexcept {
    if (std::exchange(head_before_, head) != head) return 0;
    uint64_t bits = 0;
    ScratchMemory{}.run([&] {
        std::vector<long> busy;
        for (const auto& [id, number, is_fixed] : list_threads()) {
            if (number == no_id || id == syscall(SYS_gettid) || !is_busy(id)) continue;
            busy.push_back(id);
            if (std::ranges::count(busy_before_, id) > 0) bits |= thread_bit(is_fixed ? number : no_id);
        }
        busy.resize(busy_before_.size());
        std::ranges::copy(busy, busy_before_.begin());
    });
    return bits;
}

}  // namespace lockstep::capture
