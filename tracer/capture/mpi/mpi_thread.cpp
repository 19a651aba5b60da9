#include "capture/mpi/mpi_thread.hpp"

#include <pthread.h>

#include "capture/mpi/requests.hpp"

namespace lockstep::capture {

MpiThread::MpiThread() : messages{std::make_unique<KnownMessages>()} {}

MpiThread::~MpiThread() {
    while (spare_requests != nullptr) delete std::exchange(spare_requests, spare_requests->older);
}

MpiThread& start_mpi_thread(Thread& thread) {
    // Unlike a thread_local's destructor, this one does not run before the exit handlers, which may still call MPI.
    static const pthread_key_t key = [] {
        pthread_key_t created{};
        pthread_key_create(&created,
                           [](void* ending) { delete std::exchange(static_cast<Thread*>(ending)->mpi, nullptr); });
        return created;
    }();
    thread.mpi = new MpiThread;
    pthread_setspecific(key, &thread);
    return *thread.mpi;
}

}  // namespace lockstep::capture
