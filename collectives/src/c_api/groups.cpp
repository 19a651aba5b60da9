// The C API's groups, and what lockstep/collectives/binding.h adds for other languages.
#include <cstring>

#include "arguments.hpp"
#include "c_api/translation.hpp"
#include "gpu.hpp"
#include "lockstep/collectives/binding.h"
#include "memory.hpp"
#include "modules.hpp"

using namespace lockstep::collectives;

namespace {

class BindingTransport final : public Transport {
public:
    BindingTransport(const lockstep_transport& functions, int rank, std::vector<int> world_ranks)
        : Transport{rank, std::move(world_ranks), false}, functions_{functions} {}

    void all_reduce(void* data, const NativeReduction& reduction) override {
        const TensorView view{data, reduction.dtype, {reduction.count}};
        const DLTensor tensor = view.dlpack();
        check(functions_.all_reduce(functions_.context, &tensor, static_cast<lockstep_op>(reduction.op)));
    }

    void reduce(const void* input, void* result, const NativeReduction& reduction, int root) override {
        const int64_t bytes = reduction.count * size_of(reduction.dtype);
        const Scratch discarded{Memory::host, 0, rank() == root ? 0 : bytes};
        all_reduce(std::memcpy(rank() == root ? result : discarded.data(), input, bytes), reduction);
    }

    void broadcast(void* data, int64_t bytes, int root) override {
        check(functions_.broadcast(functions_.context, data, bytes, root));
    }

    void all_gather(void* data, std::span<const int64_t> block_bytes) override {
        check(functions_.all_gather(functions_.context, data, block_bytes.data()));
    }

    void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
        std::vector<lockstep_message> all;
        for (const std::span<const Message> messages : {sends, receives}) {
            for (const Message& message : messages)
                all.push_back({message.data, message.bytes, message.peer, message.tag});
        }
        if (all.empty()) return;
        check(functions_.exchange(functions_.context, all.data(), static_cast<int>(sends.size()),
                                  all.data() + sends.size(), static_cast<int>(receives.size())));
    }

    [[nodiscard]] std::shared_ptr<Transport> subgroup(std::span<const int>) override { return nullptr; }

private:
    static void check(int status) {
        if (status != 0) reject("the group's transport failed", ErrorKind::transport);
    }

    lockstep_transport functions_;
};

// For the queries, which have no status to return: where MPI is not running, the world has no members.
const Group& group_or_nobody(const lockstep_group* group) {
    static const Group nobody;
    const Group* found = &nobody;
    return status_of([&] { found = &group_from(group); }) == LOCKSTEP_OK ? *found : nobody;
}

}  // namespace

const Group& lockstep::collectives::group_from(const lockstep_group* group) { return group ? group->group : world(); }

lockstep_status lockstep_group_of_handle(uintptr_t comm, lockstep_group** group) {
    return status_of([&] { *group = new lockstep_group{group_of_handle(comm)}; });
}

lockstep_status lockstep_group_world(lockstep_group** group) {
    return status_of([&] { *group = new lockstep_group{world()}; });
}

lockstep_status lockstep_group_over(const lockstep_transport* transport, int rank, const int* world_ranks, int size,
                                    lockstep_group** group) {
    return status_of([&] {
        if (rank < 0 || rank >= size) reject("the process's rank is outside the group");
        *group = new lockstep_group{
            Group{std::make_shared<BindingTransport>(*transport, rank, std::vector(world_ranks, world_ranks + size))}};
    });
}

void lockstep_group_free(lockstep_group* group) { delete group; }
int lockstep_group_own_rank(const lockstep_group* group) { return group_or_nobody(group).rank(); }
int lockstep_group_size(const lockstep_group* group) { return group_or_nobody(group).size(); }
const int* lockstep_group_world_ranks(const lockstep_group* group) {
    return group_or_nobody(group).world_ranks().data();
}

int lockstep_group_contains(const lockstep_group* group, int world_rank) {
    return group_or_nobody(group).contains(WorldRank{world_rank});
}

int lockstep_mpi_is_running(void) {
    // An MPI that cannot be used counts as running, so that the first call reports why.
    bool running = true;
    return status_of([&] { running = mpi_is_running(); }) != LOCKSTEP_OK || running;
}

lockstep_status lockstep_mpi_start(int* started) {
    return status_of([&] { *started = start_mpi(); });
}

lockstep_status lockstep_mpi_stop(void) { return status_of(stop_mpi); }

lockstep_status lockstep_refuse(const lockstep_group* group, const char* call, lockstep_status kind, const char* reason,
                                const lockstep_options* options) {
    return status_of([&] {
        refuse(group_from(group), call, Error{static_cast<ErrorKind>(kind), reason}, options_from(options));
    });
}

lockstep_status lockstep_gpu_of(const void* address, int* ordinal) {
    return status_of([&] { *ordinal = gpu().ordinal_of(address); });
}

lockstep_status lockstep_tensor_copy(const DLTensor* from, const DLTensor* to, void* stream) {
    return status_of([&] { copy(*from, *to, stream); });
}

lockstep_status lockstep_tensor_allocate(const DLTensor* wanted, DLManagedTensor** tensor) {
    return status_of([&] {
        const TensorView view{*wanted};
        *tensor = manage(Tensor::allocate(view.dtype(), view.shape(), view.device()));
    });
}
