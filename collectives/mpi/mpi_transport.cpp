// The only code that depends on an MPI's ABI. It is built once for each.
//
// Collectives run on the user's communicator, where profilers and the tracer see them. Point-to-point messages could
// meet the user's wildcard receives there, so they use a private duplicate, which only the PMPI interface sees.
// For `lockstep debug`, the tracer must see that too.
#include <dlfcn.h>
#include <mpi.h>

#include <algorithm>
#include <mutex>
#include <numeric>
#include <string>

#include "interface/rerun.hpp"
#include "transport.hpp"

namespace lockstep::collectives {
namespace {

[[noreturn]] void throw_mpi_error(int code) {
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    PMPI_Error_string(code, text, &length);
    throw Error{ErrorKind::transport, "MPI failed: " + std::string{text, static_cast<size_t>(length)}};
}

void check(int code) {
    if (code != MPI_SUCCESS) throw_mpi_error(code);
}

MPI_Datatype datatype_of(Dtype dtype) {
    switch (dtype) {
        case Dtype::int32: return MPI_INT32_T;
        case Dtype::int64: return MPI_INT64_T;
        case Dtype::float32: return MPI_FLOAT;
        default: return MPI_DOUBLE;
    }
}

MPI_Op op_of(ReduceOp op) {
    switch (op) {
        case ReduceOp::prod: return MPI_PROD;
        case ReduceOp::min: return MPI_MIN;
        case ReduceOp::max: return MPI_MAX;
        default: return MPI_SUM;
    }
}

int rank_in(MPI_Comm comm) {
    int rank = 0;
    check(PMPI_Comm_rank(comm, &rank));
    return rank;
}

std::vector<int> world_ranks_of(MPI_Comm comm) {
    int size = 0;
    check(PMPI_Comm_size(comm, &size));
    std::vector<int> ranks(size);
    std::iota(ranks.begin(), ranks.end(), 0);
    if (comm == MPI_COMM_WORLD) return ranks;
    std::vector<int> world_ranks(size);
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Group world = MPI_GROUP_NULL;
    check(PMPI_Comm_group(comm, &group));
    check(PMPI_Comm_group(MPI_COMM_WORLD, &world));
    check(PMPI_Group_translate_ranks(group, size, ranks.data(), world, world_ranks.data()));
    PMPI_Group_free(&group);
    PMPI_Group_free(&world);
    return world_ranks;
}

bool mpi_reads_gpu_memory() {
    // Not every release of either MPI has the query.
    auto* const query = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support"));
    return query && query() == 1;
}

const bool shows_private_calls = serves_a_rerun();
#define LOCKSTEP_PRIVATELY(name) (shows_private_calls ? MPI_##name : PMPI_##name)

class MpiTransport;

// Every transport whose communicator is alive, oldest first. A borrowed one is kept alive by that communicator.
struct Registry {
    std::recursive_mutex mutex;
    std::vector<MpiTransport*> open;
    int key = MPI_KEYVAL_INVALID;
};

Registry& registry() {
    // Never destroyed: groups in static storage may outlive this module's own.
    static auto* const instance = new Registry;
    return *instance;
}

class MpiTransport final : public Transport {
public:
    MpiTransport(MPI_Comm comm, bool owned)
        : Transport{rank_in(comm), world_ranks_of(comm), mpi_reads_gpu_memory()}, comm_{comm}, owned_{owned} {
        const std::scoped_lock lock{registry().mutex};
        registry().open.push_back(this);
    }
    ~MpiTransport() override { close(); }

    void close() {
        {
            const std::scoped_lock lock{registry().mutex};
            if (std::erase(registry().open, this) == 0) return;
        }
        window_state = {};
        if (private_comm_ != MPI_COMM_NULL) LOCKSTEP_PRIVATELY(Comm_free)(&private_comm_);
        if (owned_) MPI_Comm_free(&comm_);
        comm_ = MPI_COMM_NULL;
    }

    [[nodiscard]] const void* comm_address() const override { return &comm_; }
    [[nodiscard]] uintptr_t comm_handle() const override { return (uintptr_t)comm_; }

    void all_reduce(void* data, const NativeReduction& reduction) override {
        check(MPI_Allreduce(MPI_IN_PLACE, data, static_cast<int>(reduction.count), datatype_of(reduction.dtype),
                            op_of(reduction.op), comm()));
    }

    void start_all_reduce(void* data, const NativeReduction& reduction) override {
        check(MPI_Iallreduce(MPI_IN_PLACE, data, static_cast<int>(reduction.count), datatype_of(reduction.dtype),
                             op_of(reduction.op), comm(), &under_way_[started_++ % 2]));
    }

    void finish_all_reduce() override { check(MPI_Wait(&under_way_[finished_++ % 2], MPI_STATUS_IGNORE)); }

    // Never with MPI_IN_PLACE, on which MPICH 4.0 crashes unless the root is rank 0.
    void reduce(const void* input, void* result, const NativeReduction& reduction, int root) override {
        check(MPI_Reduce(input, result, static_cast<int>(reduction.count), datatype_of(reduction.dtype),
                         op_of(reduction.op), root, comm()));
    }

    void broadcast(void* data, int64_t bytes, int root) override {
        check(MPI_Bcast(data, static_cast<int>(bytes), MPI_BYTE, root, comm()));
    }

    void all_gather(void* data, std::span<const int64_t> block_bytes) override {
        if (std::ranges::count(block_bytes, block_bytes[0]) == size()) {
            check(MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, data, static_cast<int>(block_bytes[0]), MPI_BYTE, comm()));
            return;
        }
        const std::vector<int> counts(block_bytes.begin(), block_bytes.end());
        std::vector<int> displacements(counts.size());
        std::exclusive_scan(counts.begin(), counts.end(), displacements.begin(), 0);
        check(MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, data, counts.data(), displacements.data(), MPI_BYTE, comm()));
    }

    void prepare_exchanges() override {
        if (private_comm_ == MPI_COMM_NULL) check(LOCKSTEP_PRIVATELY(Comm_dup)(comm(), &private_comm_));
    }

    void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
        std::vector<MPI_Request> requests(sends.size() + receives.size());
        MPI_Request* request = requests.data();
        for (const Message& message : receives) {
            check(LOCKSTEP_PRIVATELY(Irecv)(message.data, static_cast<int>(message.bytes), MPI_BYTE, message.peer,
                                            message.tag, private_comm_, request++));
        }
        for (const Message& message : sends) {
            check(LOCKSTEP_PRIVATELY(Isend)(message.data, static_cast<int>(message.bytes), MPI_BYTE, message.peer,
                                            message.tag, private_comm_, request++));
        }
        for (MPI_Request& pending : requests) check(LOCKSTEP_PRIVATELY(Wait)(&pending, MPI_STATUS_IGNORE));
    }

    [[nodiscard]] std::shared_ptr<Transport> subgroup(std::span<const int> ranks) override {
        const auto position = std::ranges::find(ranks, rank());
        const bool member = position != ranks.end();
        MPI_Comm part = MPI_COMM_NULL;
        check(MPI_Comm_split(comm(), member ? 0 : MPI_UNDEFINED, static_cast<int>(position - ranks.begin()), &part));
        return member ? std::make_shared<MpiTransport>(part, true) : nullptr;
    }

    [[nodiscard]] bool allows_window() const override { return true; }

    // A probe that finds a message may return without doing more, so this one looks where none is likely. On
    // MPI_COMM_SELF, MPICH would move nothing on.
    void make_progress() override {
        constexpr int highest_portable_tag = 32767;
        int found = 0;
        check(PMPI_Iprobe(rank(), highest_portable_tag, comm(), &found, MPI_STATUS_IGNORE));
    }

private:
    [[nodiscard]] MPI_Comm comm() const {
        if (comm_ == MPI_COMM_NULL) {
            throw Error{ErrorKind::invalid_argument, "the group's communicator was freed, or MPI is finalised"};
        }
        return comm_;
    }

    MPI_Comm comm_;
    bool owned_;
    MPI_Comm private_comm_ = MPI_COMM_NULL;
    MPI_Request under_way_[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    unsigned started_ = 0;
    unsigned finished_ = 0;
};

using Attribute = std::shared_ptr<MpiTransport>;

int forget_communicator(MPI_Comm, int, void* attribute, void*) {
    const std::unique_ptr<Attribute> transport{static_cast<Attribute*>(attribute)};
    (*transport)->close();
    return MPI_SUCCESS;
}

// MPI_Finalize deletes MPI_COMM_SELF's attributes first, while MPI still works (MPI-4.1 11.2.4).
int close_everything(MPI_Comm, int, void*, void*) {
    const std::scoped_lock lock{registry().mutex};
    while (!registry().open.empty()) registry().open.back()->close();
    return MPI_SUCCESS;
}

class ThisMpi final : public Mpi {
public:
    bool running() override {
        int initialised = 0;
        int finalised = 0;
        PMPI_Initialized(&initialised);
        PMPI_Finalized(&finalised);
        return initialised && !finalised;
    }

    void start() override {
        int provided = 0;
        check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided));
    }

    void stop() override { check(MPI_Finalize()); }

    uintptr_t world_handle() override { return (uintptr_t)MPI_COMM_WORLD; }

    std::shared_ptr<Transport> borrow(uintptr_t handle) override {
        auto* const key = &registry().key;
        const auto comm = (MPI_Comm)handle;  // NOLINT(misc-misplaced-const)
        if (comm == MPI_COMM_NULL) return nullptr;
        const std::scoped_lock lock{registry().mutex};
        if (*key == MPI_KEYVAL_INVALID) {
            int finalize_key = MPI_KEYVAL_INVALID;
            check(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget_communicator, key, nullptr));
            check(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, close_everything, &finalize_key, nullptr));
            check(PMPI_Comm_set_attr(MPI_COMM_SELF, finalize_key, nullptr));
        }
        void* attribute = nullptr;
        int found = 0;
        check(PMPI_Comm_get_attr(comm, *key, static_cast<void*>(&attribute), &found));
        if (found) return *static_cast<Attribute*>(attribute);

        int between_groups = 0;
        check(PMPI_Comm_test_inter(comm, &between_groups));
        if (between_groups) throw Error{ErrorKind::unsupported, "an intercommunicator is no group; merge it first"};
        auto transport = std::make_shared<MpiTransport>(comm, false);
        check(PMPI_Comm_set_attr(comm, *key, new Attribute{transport}));
        return transport;
    }
};

}  // namespace
}  // namespace lockstep::collectives

lockstep::collectives::Mpi* lockstep_collectives_mpi_v1() {
    static lockstep::collectives::ThisMpi mpi;
    return &mpi;
}
