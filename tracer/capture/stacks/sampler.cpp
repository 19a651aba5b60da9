#include "capture/stacks/sampler.hpp"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "capture/stacks/thread_state.hpp"
#include "capture/stacks/unwinder.hpp"
#include "model/hash.hpp"

namespace lockstep::capture {
namespace {

constexpr int64_t millisecond_ns = 1'000'000;
// Three samples are there before the shortest --hang-after is over. These three are a little under whole beats.
constexpr int64_t first_pause_ns = 450 * millisecond_ns;
constexpr int64_t shortest_pause_ns = 200 * millisecond_ns;
constexpr int64_t longest_pause_ns = 3900 * millisecond_ns;
constexpr int quick_samples = 3;
constexpr int64_t between_request_checks_ns = 900 * millisecond_ns;
// A running thread answers at its next tick, unless it has to wait for the processor. Later answers count later.
constexpr int64_t usual_patience_ns = 50 * millisecond_ns;
// A process that moves on has no later chance.
constexpr int64_t patience_on_request_ns = 500 * millisecond_ns;
// Launchers follow SIGTERM with SIGKILL after a second or more.
constexpr int64_t patience_at_the_end_ns = 750 * millisecond_ns;

constexpr char part_of_the_tracer = 0;

int64_t stamp_of(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) return 0;
    return static_cast<int64_t>(hash_of(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size));
}

}  // namespace

Sampler::Sampler(spool::Writer& writer, std::string request_path)
    : writer_{writer}, request_path_{std::move(request_path)}, request_stamp_{stamp_of(request_path_)} {}

void Sampler::look() noexcept {
    const LastWords* const last_words = last_words_.exchange(nullptr);
    note_progress();
    const bool requested = is_requested();
    if (is_due() || requested || last_words != nullptr || std::ranges::any_of(timers_, &StackTimer::has_answer))
        sample_in_new_memory(last_words,
                             requested && last_words == nullptr ? patience_on_request_ns : usual_patience_ns);
    if (last_words != nullptr) last_samples_saved_.ring();
}

void Sampler::take_last_samples(const spool::RawStack* own_stack) {
    const uint32_t heard = last_samples_saved_.rings();
    last_words_ = new LastWords{syscall(SYS_gettid), own_stack};
    if (writer_.wake_lookout()) last_samples_saved_.wait(heard, spool::monotonic_ns() + patience_at_the_end_ns);
}

void Sampler::note_progress() {
    const uint64_t progress = hash_of(writer_.head(), writer_.wait_activity());
    if (std::exchange(progress_, progress) == progress) return;
    next_sample_ns_ = spool::monotonic_ns() + first_pause_ns;
    samples_taken_ = 0;
    histories_ = nullptr;
    memories_[current_memory_].reset();
    for (StackTimer& timer : timers_) timer.withdraw();
}

bool Sampler::is_due() {
    const int64_t now_ns = spool::monotonic_ns();
    if (now_ns < next_sample_ns_) return false;
    constexpr int most_doublings = 8;
    const int doublings = std::clamp(++samples_taken_ - quick_samples + 1, 0, most_doublings);
    next_sample_ns_ = now_ns + std::min(shortest_pause_ns << doublings, longest_pause_ns);
    return true;
}

bool Sampler::is_requested() {
    const int64_t now_ns = spool::monotonic_ns();
    if (now_ns < next_request_check_ns_) return false;
    next_request_check_ns_ = now_ns + between_request_checks_ns;
    const int64_t stamp = stamp_of(request_path_);
    return std::exchange(request_stamp_, stamp) != stamp;
}

// The program's threads come first, the oldest before the others.
std::vector<ListedThread> Sampler::choose_threads() {
    std::vector<ListedThread> threads = list_threads();
    std::stable_partition(threads.begin(), threads.end(),
                          [](const ListedThread& thread) { return thread.number != no_id; });
    std::vector<ListedThread> chosen;
    auto* const histories = new Histories;
    for (const ListedThread& thread : threads) {
        if (chosen.size() == most_threads) break;
        ThreadStatus status = status_of(thread.id);
        if (status.state == '?' || status.state == 'Z' || (thread.number == no_id && status.name == "lockstep"))
            continue;
        ThreadHistory& history = (*histories)[thread.id];
        if (histories_ != nullptr && histories_->contains(thread.id)) history = histories_->at(thread.id);
        history.sampled.thread = thread.number;
        history.sampled.name = std::move(status.name);
        chosen.push_back(thread);
    }
    histories_ = histories;
    for (StackTimer& timer : timers_) {
        if (!histories_->contains(timer.thread_id())) timer.withdraw();
    }
    return chosen;
}

void Sampler::sample_in_new_memory(const LastWords* last_words, int64_t patience_ns) {
    constexpr size_t bytes = size_t{64} << 20;
    const Histories* const before = histories_;
    memories_[1 - current_memory_].emplace(bytes).run([&] { sample(last_words, patience_ns); });
    if (histories_ != before) current_memory_ = 1 - current_memory_;
    memories_[1 - current_memory_].reset();
}

void Sampler::sample(const LastWords* last_words, int64_t patience_ns) {
    const std::vector<ListedThread> threads = choose_threads();
    std::vector<long> missing;
    for (const ListedThread& thread : threads) {
        if (last_words == nullptr || thread.id != last_words->thread_id) {
            missing.push_back(thread.id);
        } else if (last_words->stack != nullptr) {
            histories_->at(thread.id).add_last(*last_words->stack);
        }
    }
    Unwinder unwinder;
    for (const int64_t deadline_ns = spool::monotonic_ns() + patience_ns;; usleep(1000)) {
        std::erase_if(missing, [&](long id) { return sample_thread(unwinder, id); });
        if (missing.empty() || spool::monotonic_ns() > deadline_ns) break;
    }
    for (const long id : missing) histories_->at(id).note_running();

    spool::Samples samples{spool::monotonic_ns()};
    for (const ListedThread& thread : threads) samples.threads.push_back(histories_->at(thread.id).sampled);
    writer_.save(std::move(samples));
}

StackTimer* Sampler::timer_for(long id) {
    const auto found = std::ranges::find(timers_, id, &StackTimer::thread_id);
    return found != timers_.end() ? &*found : nullptr;
}

bool Sampler::sample_thread(Unwinder& unwinder, long id) {
    StackTimer* const timer = timer_for(id);
    if (const std::optional<Block> block = block_of(id)) {
        unwinder.memory().forget();
        const Unwinder::Walk walk = unwinder.walk(block->registers());
        // One that waits in the tracer's handler for another to end the process still stands where it was last seen.
        const bool is_lost_in_tracer =
            !walk.complete && !walk.frames.empty() && unwinder.lies_in(walk.frames.back(), &part_of_the_tracer);
        if (is_lost_in_tracer && !histories_->at(id).sampled.sightings.empty()) return true;
        // A thread that woke meanwhile may have changed its stack.
        if (walk.complete || block_of(id) == block) {
            if (timer != nullptr) timer->withdraw();
            histories_->at(id).add(Unwinder::stack_of(walk.frames, id), activity_of(id, *block, unwinder.memory()),
                                   processor_time_ns(id));
            return true;
        }
    }
    if (timer == nullptr) {
        if (StackTimer* const free = timer_for(0)) free->aim(id);
    } else if (timer->has_answer()) {
        histories_->at(id).add(timer->answer(), Activity::computing, processor_time_ns(id));
        timer->withdraw();
        return true;
    }
    return false;
}

}  // namespace lockstep::capture
