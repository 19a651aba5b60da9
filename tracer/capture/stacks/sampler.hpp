#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/front/thread_numbers.hpp"
#include "capture/stacks/stack_timer.hpp"
#include "capture/stacks/thread_history.hpp"
#include "spool/bell.hpp"
#include "spool/writer.hpp"

namespace lockstep::capture {

class Unwinder;

// Takes the stacks of the process's threads: while it stands still, when `lockstep stacks` asks, and as it ends.
// It uses no malloc, since the heap may be what is stuck or broken. It must never be destroyed.
class Sampler {
public:
    Sampler(spool::Writer& writer, std::string request_path);

    // For the writer's lookout.
    void look() noexcept;

    // For a thread that ends the process. It brings its own stack, which must last for good, or null to keep its last
    // samples. This waits a little for the lookout, and is safe in a signal handler that runs in ScratchMemory.
    void take_last_samples(const spool::RawStack* own_stack);

private:
    static constexpr size_t most_threads = 64;

    using Histories = std::unordered_map<long, ThreadHistory>;
    struct LastWords {
        long thread_id;
        const spool::RawStack* stack;
    };

    void note_progress();
    [[nodiscard]] bool is_due();
    [[nodiscard]] bool is_requested();
    void sample_in_new_memory(const LastWords* last_words, int64_t patience_ns);
    void sample(const LastWords* last_words, int64_t patience_ns);
    [[nodiscard]] std::vector<ListedThread> choose_threads();
    // False if the thread is running and has not answered yet.
    bool sample_thread(Unwinder& unwinder, long id);
    [[nodiscard]] StackTimer* timer_for(long id);

    spool::Writer& writer_;
    std::string request_path_;
    int64_t request_stamp_;
    int64_t next_request_check_ns_ = 0;

    uint64_t progress_ = 0;
    int64_t next_sample_ns_ = 0;
    int samples_taken_ = 0;  // in this standstill
    // A sample is taken in one of these, and copies what it needs from the other, which is then given back.
    std::array<std::optional<ScratchMemory>, 2> memories_;
    size_t current_memory_ = 0;
    Histories* histories_ = nullptr;  // in the current one
    std::array<StackTimer, most_threads> timers_;

    std::atomic<const LastWords*> last_words_ = nullptr;
    spool::Bell last_samples_saved_;
};

}  // namespace lockstep::capture
