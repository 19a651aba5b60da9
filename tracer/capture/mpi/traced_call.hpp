#pragma once

#include <string>

#include "capture/mpi/errors.hpp"
#include "capture/mpi/flaws.hpp"
#include "capture/mpi/guard.hpp"
#include "capture/mpi/mpi_thread.hpp"

namespace lockstep::capture {

// A call from its entry in the trace until its hook returns.
class TracedCall {
public:
    TracedCall(const Invocation& invocation, KnownCall& known_call)
        : known_call_{known_call},
          call_{known_call.prepared ? host->enter_at(*known_call.prepared, invocation.ticks) : Call{}},
          in_call_{mpi_thread(invocation), call_} {}

    [[nodiscard]] Call call() const { return call_; }
    [[nodiscard]] KnownCall& known_call() const { return known_call_; }
    void guard() const {
        if (known_call_.guarded) [[unlikely]]
            guard_call(in_call_.thread(), known_call_, call_.seq);
    }
    int finish(int code) const {
        if (code != MPI_SUCCESS) fail(call_, code);
        host->exit(call_);
        return code;
    }

private:
    [[gnu::cold, gnu::noinline]] static void fail(Call call, int code) { host->fail(call, describe_error(code)); }

    KnownCall& known_call_;
    Call call_;
    InCall in_call_;
};

// While one exists, the hooks pass this thread's calls through.
class Unrecorded {
public:
    explicit Unrecorded(const Invocation& invocation) : outer_{invocation.thread->outer} { ++outer_.suppressed; }
    ~Unrecorded() { --outer_.suppressed; }
    Unrecorded(const Unrecorded&) = delete;
    Unrecorded& operator=(const Unrecorded&) = delete;

private:
    OuterCall& outer_;
};

[[nodiscard]] inline bool is_suppressed(const Invocation& invocation) {
    return invocation.thread->outer.suppressed > 0;
}

// The arguments of a call that moves no data, as in Fingerprint.
struct ControlArguments {
    std::string settings;
    std::string flaw;
};

[[nodiscard]] inline KnownCall& known_control_call(const Invocation& invocation, MpiCommPtr comm,
                                                   ControlArguments given = {}) {
    const Hook& hook = *invocation.hook;
    return mpi_thread(invocation)
        .calls.of(invocation, std::move(comm),
                  {.call = {.op = hook.op,
                            .form = hook.form,
                            .settings = std::move(given.settings),
                            .flaw = std::move(given.flaw)}});
}

// The same for a call on a communicator that the program has passed.
[[nodiscard]] inline KnownCall& known_call_on(const Invocation& invocation, MPI_Comm handle,
                                              ControlArguments given = {}) {
    MpiCommPtr comm = find_communicator(handle);
    if (!comm) given.flaw = flaw_of_unknown(handle);
    return known_control_call(invocation, std::move(comm), std::move(given));
}

}  // namespace lockstep::capture
