#pragma once

#include <cerrno>

namespace lockstep::capture {

// Gives the job its errno back when the tracer's own work is done.
class KeptErrno {
public:
    KeptErrno() = default;
    ~KeptErrno() { errno = value_; }
    KeptErrno(const KeptErrno&) = delete;
    KeptErrno& operator=(const KeptErrno&) = delete;

private:
    int value_ = errno;
};

}  // namespace lockstep::capture
