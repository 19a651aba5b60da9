// MPI_Wtime, which is the one hook that returns no error code. Fortran bindings call it by either name.
#include <atomic>

#include "capture/front/mpi_library.hpp"
#include "capture/front/process_recorder.hpp"
#include "capture/rerun/feed_client.hpp"
#include "capture/rerun/spooled_answers.hpp"

namespace lockstep::capture {
namespace {

double read_clock(std::atomic<void*>& hidden, const char* name) {
    if (FeedClient* const feed = recorder().feed_client()) return feed->time();
    if (hidden == nullptr) hidden = reinterpret_cast<void*>(find_hidden_function(name));
    if (hidden == nullptr) {
        report_missing_function(name);
        return 0;
    }
    const double seconds = reinterpret_cast<double (*)()>(hidden.load())();
    SpooledAnswers* const answers = recorder().spooled_answers();
    if (answers != nullptr && recorder().settings().messages) answers->note_time(seconds);
    return seconds;
}

}  // namespace

#define LOCKSTEP_CLOCK(name)                                          \
    extern "C" __attribute__((visibility("default"))) double name() { \
        static constinit std::atomic<void*> hidden = nullptr;         \
        return read_clock(hidden, #name);                             \
    }
LOCKSTEP_CLOCK(MPI_Wtime)
LOCKSTEP_CLOCK(PMPI_Wtime)

}  // namespace lockstep::capture
