// NCCL's groups, and the making and freeing of its communicators. Only a split is a numbered call: the others have no
// communicator that all callers are in.
#include "capture/nccl/group.hpp"
#include "model/hash.hpp"

namespace lockstep::nccl {
namespace {

uint64_t identity_of(const UniqueId& id) { return hash_text({id.bytes, sizeof id.bytes}); }

template <typename Signature, typename... Passed>
Result create(Real<Signature>& real, const char* function, Creation creation, Passed... passed) {
    creation.recorded = creation.recorded && !seen_from_above();
    if (creation.recorded) attempt([&] { join_if_launched(creation.caller); });
    Result result;
    {
        const Waiting waiting{function, creation.caller, creation.recorded && !in_group()};
        const HookedCreation hooked{1};
        result = hooked.ended(real(creation.caller, passed...));
    }
    attempt([&] { end_creation(creation, result); });
    return result;
}

Creation from_id(Comm** made, uint64_t identity, int rank, int size, const void* caller) {
    return {.result = made, .identity = identity, .rank = rank, .size = size, .caller = caller};
}

// Not recorded if its parent is not.
Creation child_of(const NcclCommPtr& parent, Comm* parent_handle, Comm** made, const void* caller) {
    return {.result = made, .parent = parent_handle, .caller = caller, .recorded = parent != nullptr};
}

template <typename Signature>
Result destroy(Real<Signature>& real, const void* caller, Comm* comm) {
    // First, because another thread may be given the same handle as soon as NCCL has freed it.
    attempt([&] { forget_communicator(comm); });
    return real(caller, comm);
}

void abort_calls(Comm* handle) {
    attempt([&] {
        if (const NcclCommPtr comm = known_communicator(handle)) give_up_sends(*comm);
        if (plugin_version != 0) progress().abort(handle);
    });
}

}  // namespace

LOCKSTEP_NCCL_HOOK ncclGroupStart() {
    static Real<GroupStart> real{__func__};
    const Result result = real(__builtin_return_address(0));
    if (succeeded(result)) start_group();
    return result;
}

LOCKSTEP_NCCL_HOOK ncclGroupEnd() {
    static Real<GroupEnd> real{__func__};
    const void* const caller = __builtin_return_address(0);
    attempt(prepare_group_end);
    Result result;
    {
        const Waiting waiting{__func__, caller, group_creates_communicators()};
        result = real(caller);
    }
    attempt([&] { end_group(result, caller); });
    return result;
}

LOCKSTEP_NCCL_HOOK ncclGroupSimulateEnd(void* info) {
    static Real<GroupSimulateEnd> real{__func__};
    const void* const caller = __builtin_return_address(0);
    const Result result = real(caller, info);
    attempt([&] {
        end_group(result, caller);
        recorder().gap({GapKind::untraced, "NCCL calls that were only simulated are recorded as if they had run."});
    });
    return result;
}

LOCKSTEP_NCCL_HOOK ncclCommInitRank(Comm** made, int size, UniqueId id, int rank) {
    static Real<CommInitRank> real{__func__};
    return create(real, __func__, from_id(made, identity_of(id), rank, size, __builtin_return_address(0)), made, size,
                  id, rank);
}

LOCKSTEP_NCCL_HOOK ncclCommInitRankConfig(Comm** made, int size, UniqueId id, int rank, Config* config) {
    static Real<CommInitRankConfig> real{__func__};
    return create(real, __func__, from_id(made, identity_of(id), rank, size, __builtin_return_address(0)), made, size,
                  id, rank, config);
}

LOCKSTEP_NCCL_HOOK ncclCommInitRankScalable(Comm** made, int size, int rank, int id_count, UniqueId* ids,
                                            Config* config) {
    static Real<CommInitRankScalable> real{__func__};
    const uint64_t identity = ids && id_count > 0 ? identity_of(ids[0]) : 0;
    return create(real, __func__, from_id(made, identity, rank, size, __builtin_return_address(0)), made, size, rank,
                  id_count, ids, config);
}

LOCKSTEP_NCCL_HOOK ncclCommInitAll(Comm** made, int size, const int* devices) {
    static Real<CommInitAll> real{__func__};
    static std::atomic<uint64_t> calls = 0;
    const void* const caller = __builtin_return_address(0);
    const HookedCreation hooked{size};
    const Result result = hooked.ended(real(caller, made, size, devices));
    attempt([&] {
        const bool recorded = succeeded(result) && !seen_from_above();
        if (recorded) join_as(0, 1, caller);
        const uint64_t identity = hash_of(hash_text("ncclCommInitAll"), recorder().world_rank(), calls++);
        for (int rank = 0; rank < size && succeeded(result); ++rank) {
            Creation creation = from_id(&made[rank], identity, rank, size, caller);
            creation.recorded = recorded;
            end_creation(creation, result);
        }
    });
    return result;
}

LOCKSTEP_NCCL_HOOK ncclCommSplit(Comm* comm, int color, int key, Comm** made, Config* config) {
    static Real<CommSplit> real{__func__};
    const void* const caller = __builtin_return_address(0);
    Creation creation{.recorded = false};
    capture::Call call;
    attempt([&] {
        const NcclCommPtr parent = seen_from_above() ? nullptr : find_communicator(comm);
        creation = child_of(parent, comm, color == no_color ? nullptr : made, caller);
        if (!parent) return;
        const std::lock_guard lock{parent->mutex};
        const Fingerprint split{.op = Op::comm_split, .api = Api::nccl};
        const capture::PreparedPtr prepared = recorder().prepare(parent->comm_end, split, {.return_address = caller});
        if (prepared) call = recorder().enter(*prepared);
        creation.identity = hash_of(parent->identity, Op::comm_split, parent->splits++, color);
        creation.parent_seq = call.seq;
    });
    const HookedCreation hooked{color == no_color ? 0 : 1};
    const Result result = hooked.ended(real(caller, comm, color, key, made, config));
    attempt([&] {
        end_call({.call = call}, result, caller);
        end_creation(creation, result);
    });
    return result;
}

// The excluded ranks do not call it, so shrinks are counted for each set of them.
LOCKSTEP_NCCL_HOOK ncclCommShrink(Comm* comm, int* excluded, int excluded_count, Comm** made, Config* config,
                                  int flags) {
    static Real<CommShrink> real{__func__};
    const void* const caller = __builtin_return_address(0);
    if ((flags & shrink_aborts) != 0) abort_calls(comm);
    Creation creation{.caller = caller, .recorded = false};
    attempt([&] {
        const NcclCommPtr parent = seen_from_above() ? nullptr : find_communicator(comm);
        creation = child_of(parent, comm, made, caller);
        if (!parent || !excluded) return;
        uint64_t set = 0;
        for (int index = 0; index < excluded_count; ++index) set += hash_of(excluded[index]);
        const std::lock_guard lock{parent->mutex};
        creation.identity = hash_of(parent->identity, Op::comm_shrink, set, parent->shrinks[set]++);
    });
    return create(real, __func__, creation, comm, excluded, excluded_count, made, config, flags);
}

LOCKSTEP_NCCL_HOOK ncclCommGetAsyncError(Comm* comm, Result* state) {
    static Real<CommGetAsyncError> real{__func__};
    const Result result = real(__builtin_return_address(0), comm, state);
    if (result == Result::success && *state == Result::success) attempt([&] { finish_creations(comm); });
    return result;
}

LOCKSTEP_NCCL_HOOK ncclCommDestroy(Comm* comm) {
    static Real<CommDestroy> real{__func__};
    return destroy(real, __builtin_return_address(0), comm);
}

LOCKSTEP_NCCL_HOOK ncclCommAbort(Comm* comm) {
    static Real<CommAbort> real{__func__};
    abort_calls(comm);
    return destroy(real, __builtin_return_address(0), comm);
}

LOCKSTEP_NCCL_HOOK ncclCommRevoke(Comm* comm, int flags) {
    static Real<CommRevoke> real{__func__};
    abort_calls(comm);
    return real(__builtin_return_address(0), comm, flags);
}

}  // namespace lockstep::nccl
