// glibc 2.35 and GCC 12's C++ library each gave one function that the viewer calls a new symbol version. With our own
// copies, a viewer that is built on Debian 12 also starts on RHEL 9, which has the releases before those.
#include <pthread.h>

#include <cmath>
#include <condition_variable>
#include <mutex>

extern "C" float hypotf(float x, float y) noexcept {
    return static_cast<float>(std::sqrt(double{x} * x + double{y} * y));
}

// std::condition_variable::wait
void wait_for_condition(std::condition_variable& condition, std::unique_lock<std::mutex>& lock) __asm__(
    "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE");

void wait_for_condition(std::condition_variable& condition, std::unique_lock<std::mutex>& lock) {
    pthread_cond_wait(condition.native_handle(), lock.mutex()->native_handle());
}
