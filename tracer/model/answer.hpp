#pragma once

#include <cstdint>
#include <vector>

namespace lockstep {

// Files hold these numbers, so a new kind goes last.
enum class AnswerKind : uint8_t {
    clock,          // of MPI_Wtime
    outcome,        // what a receive, a probe, a wait or a test of MPI found
    communicator,   // what a constructor made
    mpi_launch,     // the processor's name, and what the launcher has told MPI
    torch_launch,   // what the launcher has told PyTorch, and its seed
    torch_outcome,  // what PyTorch found that depends on timing, such as who sent to a wildcard
};
constexpr AnswerKind last_of(AnswerKind) { return AnswerKind::torch_outcome; }

// Something that a library told the program, beside the data of its calls, and that a rerun could not work out. The
// code that records a kind also says what its numbers mean.
struct Answer {
    AnswerKind kind = AnswerKind::clock;
    uint32_t strand = 0;   // see strand_of
    int64_t position = 0;  // how many calls and messages the strand had begun
    int64_t skipped = 0;   // how often it had asked in vain since its last answer of this kind
    std::vector<int64_t> numbers;
};

// A strand is a series of calls whose order the program decides: all of a process's, or each thread's if several may
// call at once.
[[nodiscard]] constexpr uint32_t strand_of(uint32_t thread, bool threads_call) { return threads_call ? thread : 0; }

}  // namespace lockstep
