#include "viewer/state/stack_sampler.hpp"

#include <algorithm>
#include <chrono>

#include "store/fresh_samples.hpp"

namespace lockstep::viewer {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Asking opens every rank's spool, so a large job is asked more seldom.
void keep_asking(const std::string& trace, const Task::Control& control) {
    while (!control.cancelled) {
        const Clock::time_point start = Clock::now();
        request_samples(trace, 0);
        const Clock::time_point next = Clock::now() + std::max<Clock::duration>(2s, 10 * (Clock::now() - start));
        while (!control.cancelled && Clock::now() < next) std::this_thread::sleep_for(50ms);
    }
}

}  // namespace

void StackSampler::update(bool wanted) {
    if (asking_ && !wanted) asking_->cancel();
    if (asking_ && asking_->cancelled() && asking_->done()) asking_.reset();
    if (wanted && !asking_)
        asking_ = std::make_unique<Task>([this](Task::Control& control) { keep_asking(trace_, control); }, [] {});
}

}  // namespace lockstep::viewer
