#pragma once

#include <pthread.h>

#include <memory>

namespace lockstep::nccl {

// The process's one object of this type. It is never destroyed, since programs use NCCL in their static destructors and
// NCCL's threads run on through exit. A forked child starts afresh: it has none of those threads, which may hold a
// lock.
template <typename State>
[[nodiscard]] State& per_process() {
    static State* const state = [] {
        pthread_atfork(nullptr, nullptr, [] { std::construct_at(&per_process<State>()); });
        return new State;
    }();
    return *state;
}

}  // namespace lockstep::nccl
