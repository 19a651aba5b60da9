#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "capture/front/process_recorder.hpp"
#include "capture/nccl/library.hpp"

namespace lockstep::nccl {

// Whether PyTorch's hooks, or another of these, are recording the call that this thread is in.
[[nodiscard]] inline bool seen_from_above() { return recorder().outer_call().suppressed > 0; }

// Runs the hooks' own work. If that fails, the program's call goes ahead all the same.
template <typename Work>
void attempt(const Work& work) noexcept {
    try {
        work();
    } catch (const std::exception& error) {
        capture::recorder().give_up(error);
    }
}

// One rank of a communicator. A process may have several.
struct NcclComm {
    capture::CommEndPtr comm_end;
    uint64_t identity = 0;
    int rank = 0;
    int size = 1;

    std::mutex mutex;  // for the members below
    uint64_t splits = 0;
    std::unordered_map<uint64_t, uint64_t> shrinks;  // by the set of excluded ranks
    std::unordered_map<uint64_t, capture::PreparedPtr> prepared;
    std::deque<capture::Call> latest_sends;

    // Null if nothing has been prepared under this key, or that has been forgotten.
    [[nodiscard]] capture::PreparedPtr& place_for(uint64_t key) {
        constexpr size_t most_prepared = 4096;
        if (prepared.size() >= most_prepared) prepared.clear();
        return prepared[key];
    }
};
using NcclCommPtr = std::shared_ptr<NcclComm>;

// A communicator that NCCL has been asked for.
struct Creation {
    Comm** result = nullptr;
    uint64_t identity = 0;
    int rank = -1;  // -1 leaves rank and size to be asked of NCCL
    int size = 0;
    Comm* parent = nullptr;
    int64_t parent_seq = no_seq;
    const void* caller = nullptr;
    bool recorded = true;  // false if it belongs to an outer layer
};

// Null if calls on it are not to be recorded here.
[[nodiscard]] NcclCommPtr find_communicator(Comm* handle);
// The same without a word about an unknown one.
[[nodiscard]] NcclCommPtr known_communicator(Comm* handle);
void forget_communicator(Comm* handle);

// The hooks announce each communicator that they ask NCCL for, and the profiler plugin claims it when NCCL has made it,
// perhaps on another thread. So the plugin knows which are made out of the hooks' sight.
class HookedCreation {
public:
    explicit HookedCreation(int communicators);
    // Takes what NCCL returned, and returns it.
    Result ended(Result result) const;

private:
    int communicators_;
};
[[nodiscard]] bool claim_hooked_creation();

// Gives the process its rank, unless MPI or PyTorch has: the launcher's, or else this one.
void join_as(int rank, int size, const void* caller);
// The same for the launcher's rank alone. It lets a hang in the first ncclCommInitRank be recorded.
void join_if_launched(const void* caller);

// Call once NCCL has returned without an error, from the call or from its group. The child of a communicator that does
// not block may come later: `finish_creations` then takes it once the parent has reported success.
void finish_creation(const Creation& creation);
void finish_creations(Comm* parent);

}  // namespace lockstep::nccl
