#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "capture/rerun/mpi/functions.hpp"

// What a call has put into the program's flags, indexes and statuses. As an answer, it is the question, the error
// class, and then some numbers for each status.
namespace lockstep::capture {

// Has MPI fill in `own` where the program ignores the statuses.
void ask_for_statuses(const Function& function, MpiCall& call, std::vector<MPI_Status>& own);
// After the call has returned `code`. Nothing for a poll that found nothing.
[[nodiscard]] std::optional<std::vector<int64_t>> read_outcome(const Function& function, const MpiCall& call, int code);

// Does the same to the arguments of a call that has not been made, and returns its error class.
int write_outcome(const Function& function, const MpiCall& call, std::span<const int64_t> numbers);
void write_miss(const Function& function, const MpiCall& call);

}  // namespace lockstep::capture
