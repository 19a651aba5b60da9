#include "nccl/proxy.hpp"

#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>

namespace stand_in {
namespace {

// A GPU's timer is set from the host's date once, and no two agree.
uint64_t gpu_clock_ns() {
    const auto now = std::chrono::system_clock::now().time_since_epoch() + std::chrono::seconds{10 + getpid() % 97};
    return std::chrono::nanoseconds{now}.count();
}

std::chrono::milliseconds lag() {
    static const char* const given = std::getenv("STAND_IN_PROXY_LAG_MS");
    return std::chrono::milliseconds{given ? std::atoi(given) : 0};
}

}  // namespace

Proxy::Proxy(const profiler::Member& member) : member_{member}, thread_{&Proxy::run, this} {}

void Proxy::post(Watch watch) {
    const std::lock_guard lock{mutex_};
    watches_.push_back(std::move(watch));
    changed_.notify_one();
}

void Proxy::stamp(uint64_t& time_ns) {
    const std::lock_guard lock{mutex_};
    time_ns = gpu_clock_ns();
    changed_.notify_one();
}

void Proxy::stop(bool abort) {
    {
        const std::lock_guard lock{mutex_};
        stopping_ = true;
        aborted_ = abort;
        changed_.notify_one();
    }
    thread_.join();
}

bool Proxy::await(const uint64_t& time_ns) {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return time_ns != 0 || aborted_; });
    if (lag().count() > 0) changed_.wait_for(lock, lag(), [&] { return aborted_; });
    return !aborted_;
}

void Proxy::run() {
    pthread_setname_np(pthread_self(), "NCCL Progress");
    for (;;) {
        std::unique_lock lock{mutex_};
        changed_.wait(lock, [&] { return !watches_.empty() || stopping_; });
        if (watches_.empty()) return;
        Watch watch = std::move(watches_.front());
        watches_.pop_front();
        lock.unlock();

        if (!await(watch.stamps->started_ns)) return;
        for (Watch::Channel& channel : watch.channels) {
            channel.event = profiler::start_channel(member_, channel.task_event, channel.id, watch.stamps->started_ns);
        }
        if (!await(watch.stamps->finished_ns)) return;
        for (const Watch::Channel& channel : watch.channels) {
            profiler::record(channel.event, profiler::kernel_channel_stop, &watch.stamps->finished_ns);
            profiler::stop(channel.event);
        }
    }
}

}  // namespace stand_in
