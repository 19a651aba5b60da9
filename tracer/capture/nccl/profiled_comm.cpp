#include "capture/nccl/profiled_comm.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>
#include <vector>

#include "capture/front/thread_numbers.hpp"
#include "capture/nccl/graphs.hpp"
#include "capture/nccl/per_process.hpp"
#include "interface/launchers.hpp"
#include "model/hash.hpp"

namespace lockstep::nccl {
namespace {

// The members of a communicator leave NCCL's set-up together.
constexpr std::chrono::milliseconds time_for_other_members{500};

struct Registry {
    std::mutex mutex;
    std::map<Id, std::shared_ptr<ProfiledComm>> comms;  // oldest first
};

std::vector<std::shared_ptr<ProfiledComm>> all_comms() {
    Registry& registry = per_process<Registry>();
    std::vector<std::shared_ptr<ProfiledComm>> comms;
    const std::lock_guard lock{registry.mutex};
    comms.reserve(registry.comms.size());
    for (const auto& [id, comm] : registry.comms) comms.push_back(comm);
    return comms;
}

std::shared_ptr<ProfiledComm> enlist(Id id, ProfiledComm::Facts facts, bool is_hooked) {
    auto comm = std::make_shared<ProfiledComm>(id, std::move(facts), is_hooked);
    Registry& registry = per_process<Registry>();
    const std::lock_guard lock{registry.mutex};
    return registry.comms[id] = std::move(comm);
}

// Without a launcher, a process that drives 4 of a communicator's 8 GPUs is one of 2.
void join_as_member_of(const ProfiledComm::Facts& facts) {
    if (recorder().world_rank() != unknown_rank) return join_as(0, 1, nullptr);
    int held = 0;
    int first = facts.rank;
    for (const auto& comm : all_comms()) {
        if (comm->facts.hash != facts.hash) continue;
        ++held;
        first = std::min(first, comm->facts.rank);
    }
    if (held == 0 || facts.size % held != 0 || first % held != 0) held = 1;
    join_as(first / held, facts.size / held, nullptr);
}

}  // namespace

Id ProfiledComm::open(Facts facts) {
    const auto comm = enlist(new_id(), std::move(facts), claim_hooked_creation());
    if (!comm->is_hooked && comm->facts.size == 0) join_if_launched(nullptr);
    if (comm->is_hooked || comm->facts.size < 2) return comm->id;
    // A rank that never makes a call must be on record too.
    if (recorder().world_rank() != unknown_rank || launcher_rank_and_size()) {
        join_and_open_all();
    } else {
        capture::start_unnumbered_threads([] {
            std::thread{[] {
                std::this_thread::sleep_for(time_for_other_members);
                attempt(join_and_open_all);
            }}.detach();
        });
    }
    return comm->id;
}

std::shared_ptr<ProfiledComm> ProfiledComm::with(Facts known) const { return enlist(id, std::move(known), is_hooked); }

// Members that are not there leave no record, and so take no blame.
std::shared_ptr<ProfiledComm> ProfiledComm::with_size_of_job() const {
    const int size = recorder().world_rank() != unknown_rank ? capture::recorder().world_size() : 0;
    if (size < 2 || facts.rank >= size) {
        recorder().gap({GapKind::untraced,
                        "Some calls to an NCCL that is linked statically, or reached through dlsym or ctypes, are not "
                        "recorded. With NCCL 2.26 that needs a launcher that starts one process for each GPU."});
        return nullptr;
    }
    recorder().gap(
        {GapKind::detail,
         "NCCL 2.26 does not tell its profiler plugin how large a communicator is, so each is shown as if it "
         "had all ranks. NCCL 2.27 does."});
    return with({.hash = facts.hash, .rank = facts.rank, .size = size});
}

void ProfiledComm::join_and_open_all() {
    for (const auto& comm : all_comms()) {
        if (comm->is_hooked || comm->facts.size < 2) continue;
        const std::lock_guard lock{comm->mutex_};
        comm->opened(comm->calls_);
    }
}

std::shared_ptr<ProfiledComm> ProfiledComm::find(Id id) {
    Registry& registry = per_process<Registry>();
    const std::lock_guard lock{registry.mutex};
    const auto found = registry.comms.find(id);
    return found != registry.comms.end() ? found->second : nullptr;
}

void ProfiledComm::close(Id id) {
    join_and_open_all();
    progress().close(id);
    Registry& registry = per_process<Registry>();
    const std::lock_guard lock{registry.mutex};
    registry.comms.erase(id);
}

NcclComm& ProfiledComm::opened(NcclComm& order) {
    if (order.comm_end) return order;
    join_as_member_of(facts);
    const bool for_replays = &order == &replays_;
    order.identity = hash_of(CommKind::nccl, facts.hash, for_replays);
    order.rank = facts.rank;
    order.size = facts.size;
    order.comm_end = recorder().open_comm_end({.identity = order.identity,
                                               .kind = CommKind::nccl,
                                               .name = facts.name,
                                               .member = facts.rank,
                                               .size = facts.size,
                                               .description = for_replays ? "CUDA graphs" : ""});
    return order;
}

capture::Call ProfiledComm::enter(const Arguments& given, const void* caller) {
    const std::lock_guard lock{mutex_};
    return nccl::enter(opened(calls_), given, caller);
}

// NCCL does not say when a graph is gone, so a call that is captured again takes no more room.
Id ProfiledComm::keep(capture::PreparedPtr prepared) {
    if (!prepared) return 0;
    Id& kept = kept_ids_[prepared.get()];
    if (kept == 0) kept_[kept = new_id()] = std::move(prepared);
    return kept;
}

Id ProfiledComm::capture(const Arguments& given, const void* caller) {
    const std::lock_guard lock{mutex_};
    return keep(prepare(opened(replays_), given, caller));
}

capture::Call ProfiledComm::enter_replay(Id captured) {
    const std::lock_guard lock{mutex_};
    const auto found = kept_.find(captured);
    return found != kept_.end() ? recorder().enter(*found->second) : capture::Call{};
}

Id ProfiledComm::note_line(const MessageArguments& given, const void* caller) {
    const std::lock_guard lock{mutex_};
    return keep(prepare(opened(calls_), given, caller));
}

PostedMessage ProfiledComm::post(Id line, const MessageArguments& given) {
    const std::lock_guard lock{mutex_};
    const auto found = kept_.find(line);
    return found != kept_.end() ? nccl::post(found->second, given.peer, given.count) : PostedMessage{};
}

void ProfiledComm::expect_replays(uint64_t signature, Id captured) {
    const std::lock_guard lock{mutex_};
    by_signature_[signature].captured = captured;
}

void ProfiledComm::expect_plain_call(uint64_t signature) {
    const std::lock_guard lock{mutex_};
    if (const auto found = by_signature_.find(signature); found != by_signature_.end()) ++found->second.look_alikes;
}

// While replays are under way, NCCL launches plain calls among them, on CUDA's thread.
Id ProfiledComm::replayed_by(uint64_t signature, bool on_callers_thread) {
    const std::lock_guard lock{mutex_};
    const auto found = by_signature_.find(signature);
    if (found == by_signature_.end() || !records_replays_) return 0;
    if (found->second.look_alikes == 0) return on_callers_thread ? 0 : found->second.captured;
    if (on_callers_thread) {
        --found->second.look_alikes;
    } else {
        records_replays_ = false;
        note_unseen_replays(Unseen::before_api_events);
    }
    return 0;
}

int32_t ProfiledComm::world_rank_of(int peer) const {
    const bool is_the_world = facts.rank == recorder().world_rank() && facts.size == capture::recorder().world_size();
    return is_the_world ? peer : unknown_rank;
}

}  // namespace lockstep::nccl
