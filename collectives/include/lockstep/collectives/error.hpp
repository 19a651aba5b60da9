#pragma once

#include <stdexcept>
#include <string>

#include "lockstep/collectives/export.h"

namespace lockstep::collectives {

// The numbers are the C API's status codes.
enum class ErrorKind {
    mismatch = 1,  // the ranks disagree on what must agree
    invalid_argument,
    index_out_of_range,
    unsupported,  // the call has no meaning for this dtype, device or grid
    out_of_memory,
    transport,  // MPI or CUDA failed; unlike the others, this may reach only some ranks
};

class LOCKSTEP_COLLECTIVES_API Error : public std::runtime_error {
public:
    Error(ErrorKind kind, const std::string& message) : std::runtime_error{message}, kind_{kind} {}
    [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

private:
    ErrorKind kind_;
};

}  // namespace lockstep::collectives
