#pragma once

#include <span>

#include "capture/mpi/hook_table.hpp"

namespace lockstep::capture {

// Shows in the trace what a thread is blocked on, for as long as it exists.
class Waiting {
public:
    explicit Waiting(const Invocation& invocation) : invocation_{invocation} {}
    ~Waiting() {
        if (shown_) host->end_wait();
    }
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;

    void show(std::span<const Awaited> targets, bool any = false, bool incomplete = false) {
        std::string_view function = invocation_.hook->name;
        function.remove_prefix(std::string_view{"MPI_"}.size());
        if (function.ends_with("_c")) function.remove_suffix(2);
        host->begin_wait({function, invocation_.caller(), any, incomplete, targets});
        shown_ = true;
    }

private:
    const Invocation& invocation_;
    bool shown_ = false;
};

}  // namespace lockstep::capture
