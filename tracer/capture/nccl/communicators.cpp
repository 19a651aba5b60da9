#include "capture/nccl/communicators.hpp"

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>
#include <vector>

#include "capture/nccl/queueing.hpp"
#include "interface/launchers.hpp"

namespace lockstep::nccl {
namespace {

constinit std::atomic<int> unclaimed_creations = 0;

struct Registry {
    std::mutex mutex;
    // Null for those that an outer layer records.
    std::unordered_map<Comm*, NcclCommPtr> communicators;
    std::vector<Creation> unfinished;
    std::atomic<bool> joined = false;
};

// Never destroyed: programs free communicators in their own static destructors.
Registry& registry() {
    static auto* const instance = new Registry;
    return *instance;
}

void join(int rank, int size, const void* caller) {
    if (registry().joined) return;
    std::string library = library_name(caller);
    // Other threads must not go on before the spool is open.
    const std::lock_guard lock{registry().mutex};
    if (registry().joined) return;
    const bool first = recorder().world_rank() == unknown_rank;
    recorder().join({rank, size, std::move(library), true});
    registry().joined = true;
    if (first) recorder().fold_if_unsupervised();
    if (recorder().settings().guard) {
        recorder().warn("The guard does not check direct NCCL calls. They are recorded, and checked in the report.");
    }
}

NcclCommPtr open(const Creation& creation, Comm* handle) {
    static Real<CommUserRank> user_rank{"ncclCommUserRank"};
    static Real<CommCount> count{"ncclCommCount"};
    auto made = std::make_shared<NcclComm>();
    made->identity = creation.identity;
    made->rank = creation.rank;
    made->size = creation.size;
    if (creation.rank < 0 && (user_rank(creation.caller, handle, &made->rank) != Result::success ||
                              count(creation.caller, handle, &made->size) != Result::success)) {
        recorder().gap(
            {GapKind::untraced, "Calls on an NCCL communicator that did not tell its rank are not recorded."});
        return nullptr;
    }
    const NcclCommPtr parent = creation.parent ? find_communicator(creation.parent) : nullptr;
    made->comm_end = recorder().open_comm_end({.identity = made->identity,
                                               .kind = CommKind::nccl,
                                               .member = made->rank,
                                               .size = made->size,
                                               .parent = parent ? parent->comm_end : nullptr,
                                               .parent_seq = creation.parent_seq,
                                               .made_by = {.return_address = creation.caller}});
    return made;
}

}  // namespace

NcclCommPtr find_communicator(Comm* handle) {
    {
        const std::lock_guard lock{registry().mutex};
        const auto [entry, is_new] = registry().communicators.try_emplace(handle);
        if (!is_new || !handle) return entry->second;
    }
    if (plugin_version != 0) return nullptr;
    recorder().gap({GapKind::detail,
                    "Calls on an NCCL communicator that was made out of Lockstep's sight are not recorded. That "
                    "happens when a program fetches NCCL's functions with dlsym."});
    return nullptr;
}

NcclCommPtr known_communicator(Comm* handle) {
    const std::lock_guard lock{registry().mutex};
    const auto found = registry().communicators.find(handle);
    return found != registry().communicators.end() ? found->second : nullptr;
}

void forget_communicator(Comm* handle) {
    const std::lock_guard lock{registry().mutex};
    registry().communicators.erase(handle);
    std::erase_if(registry().unfinished, [&](const Creation& creation) { return creation.parent == handle; });
}

HookedCreation::HookedCreation(int communicators)
    : communicators_{depth_in_nccl == 0 ? std::max(communicators, 0) : 0} {
    unclaimed_creations += communicators_;
}

Result HookedCreation::ended(Result result) const {
    for (int failed = 0; !succeeded(result) && failed < communicators_; ++failed) std::ignore = claim_hooked_creation();
    return result;
}

bool claim_hooked_creation() {
    int unclaimed = unclaimed_creations;
    while (unclaimed > 0 && !unclaimed_creations.compare_exchange_weak(unclaimed, unclaimed - 1)) {
    }
    return unclaimed > 0;
}

void join_as(int rank, int size, const void* caller) {
    join_if_launched(caller);
    join(rank, size, caller);
}

void join_if_launched(const void* caller) {
    if (const auto launched = launcher_rank_and_size()) join(launched->rank, launched->size, caller);
}

void finish_creation(const Creation& creation) {
    // NCCL's own thread may be writing it.
    Comm* const handle = __atomic_load_n(creation.result, __ATOMIC_ACQUIRE);
    NcclCommPtr made = handle && creation.recorded ? open(creation, handle) : nullptr;
    const std::lock_guard lock{registry().mutex};
    if (handle) {
        registry().communicators[handle] = std::move(made);
    } else if (creation.recorded) {
        registry().unfinished.push_back(creation);
    }
}

void finish_creations(Comm* parent) {
    std::vector<Creation> ready;
    {
        const std::lock_guard lock{registry().mutex};
        std::erase_if(registry().unfinished, [&](const Creation& creation) {
            if (creation.parent == parent) ready.push_back(creation);
            return creation.parent == parent;
        });
    }
    // The program may let go of the place for the result from now on, so this is the last look at it.
    for (const Creation& creation : ready) {
        if (*creation.result) finish_creation(creation);
    }
}

}  // namespace lockstep::nccl
