#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "lockstep/collectives/operations.hpp"

namespace lockstep::collectives {

class SharedWindow;

struct Message {
    void* data = nullptr;
    int64_t bytes = 0;
    int peer = 0;
    int tag = 0;  // tells apart two messages between the same ranks
};

// A reduction that every library gets right: the sum or product of int32, int64, float32 or float64, or the min or
// max of those two integers.
struct NativeReduction {
    int64_t count;
    Dtype dtype;
    ReduceOp op;
};

// Moves dense buffers of under 2 GiB between the members of a group. Ranks are the group's. Failures throw Error.
class Transport {
public:
    Transport(int rank, std::vector<int> world_ranks, bool reads_gpu_memory)
        : rank_{rank}, world_ranks_{std::move(world_ranks)}, reads_gpu_memory_{reads_gpu_memory} {}
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;
    virtual ~Transport() = default;

    [[nodiscard]] int rank() const { return rank_; }
    [[nodiscard]] int size() const { return static_cast<int>(world_ranks_.size()); }
    [[nodiscard]] const std::vector<int>& world_ranks() const { return world_ranks_; }
    [[nodiscard]] bool reads_gpu_memory() const { return reads_gpu_memory_; }

    // The address of the MPI_Comm and its value; null and 0 where there is none.
    [[nodiscard]] virtual const void* comm_address() const { return nullptr; }
    [[nodiscard]] virtual uintptr_t comm_handle() const { return 0; }

    virtual void all_reduce(void* data, const NativeReduction& reduction) = 0;
    // At most two are under way at once, and they finish in order.
    virtual void start_all_reduce(void* data, const NativeReduction& reduction) { all_reduce(data, reduction); }
    virtual void finish_all_reduce() {}
    // The buffers are distinct, and only the root has a result.
    virtual void reduce(const void* input, void* result, const NativeReduction& reduction, int root) = 0;
    virtual void broadcast(void* data, int64_t bytes, int root) = 0;
    // `data` holds every rank's block end to end, with this rank's already in its place.
    virtual void all_gather(void* data, std::span<const int64_t> block_bytes) = 0;

    // Collective, and due before an exchange, which involves only the ranks that have messages.
    virtual void prepare_exchanges() {}
    virtual void exchange(std::span<const Message> sends, std::span<const Message> receives) = 0;

    // Collective. Null on a rank that is not listed.
    [[nodiscard]] virtual std::shared_ptr<Transport> subgroup(std::span<const int> ranks) = 0;

    // Whether ranks on one host may meet in a SharedWindow. Not if the transport has limits of its own on a wait.
    [[nodiscard]] virtual bool allows_window() const { return false; }
    // Moves the program's own pending messages on, while this rank is busy outside the transport.
    virtual void make_progress() {}

    // For SharedWindow::of.
    struct WindowState {
        int64_t bytes_without = 0;  // that could have gone through one
        bool tried = false;
        std::shared_ptr<SharedWindow> window;
    };
    WindowState window_state;

private:
    int rank_;
    std::vector<int> world_ranks_;
    bool reads_gpu_memory_;
};

// What the module for one MPI ABI offers.
class Mpi {
public:
    [[nodiscard]] virtual bool running() = 0;
    virtual void start() = 0;
    virtual void stop() = 0;
    [[nodiscard]] virtual uintptr_t world_handle() = 0;
    // Null for MPI_COMM_NULL.
    [[nodiscard]] virtual std::shared_ptr<Transport> borrow(uintptr_t comm) = 0;

protected:
    ~Mpi() = default;
};

}  // namespace lockstep::collectives

extern "C" LOCKSTEP_COLLECTIVES_API lockstep::collectives::Mpi* lockstep_collectives_mpi_v1();
