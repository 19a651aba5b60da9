// Ends a process as PyTorch's watchdog does: with an exception that nothing catches, on a thread of its own.
#include <pthread.h>

#include <stdexcept>
#include <thread>

namespace c10 {
struct DistBackendError : std::runtime_error {
    using std::runtime_error::runtime_error;
};
}  // namespace c10

extern "C" [[gnu::visibility("default")]] void throw_on_watchdog_thread(const char* message) {
    std::thread{[message] {
        pthread_setname_np(pthread_self(), "pt_nccl_watchdg");
        throw c10::DistBackendError{message};
    }}.join();
}
