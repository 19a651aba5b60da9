#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "capture/nccl/arguments.hpp"
#include "capture/nccl/progress.hpp"

namespace lockstep::nccl {

// One rank of a communicator, as NCCL tells the profiler plugin of it. It records the calls that no hook sees: those to
// an NCCL that is linked statically or reached through dlsym, and the replays of CUDA graphs.
class ProfiledComm {
public:
    struct Facts {
        uint64_t hash = 0;  // the same on all members
        std::string name;
        int rank = 0;
        int size = 0;  // 0 if NCCL does not say
    };

    [[nodiscard]] static Id open(Facts facts);
    [[nodiscard]] static std::shared_ptr<ProfiledComm> find(Id id);
    static void close(Id id);

    ProfiledComm(Id own_id, Facts told, bool made_by_hooks)
        : id{own_id}, facts{std::move(told)}, is_hooked{made_by_hooks} {}

    // For version 3, which tells the facts later or never. The result takes this one's place, and the second may be
    // null.
    [[nodiscard]] std::shared_ptr<ProfiledComm> with(Facts known) const;
    [[nodiscard]] std::shared_ptr<ProfiledComm> with_size_of_job() const;

    // For a call that the thread is in, from this return address.
    [[nodiscard]] capture::Call enter(const Arguments& given, const void* caller);
    // The same for a call that goes into a graph. The result names it at each replay.
    [[nodiscard]] Id capture(const Arguments& given, const void* caller);
    [[nodiscard]] capture::Call enter_replay(Id captured);
    // Before version 5, replays are known by their signatures.
    void expect_replays(uint64_t signature, Id captured);
    void expect_plain_call(uint64_t signature);
    // The captured call that this launch replays, or 0. Where it could be a plain call too, replays are given up.
    [[nodiscard]] Id replayed_by(uint64_t signature, bool on_callers_thread);

    // For a message that the thread is in. Only its launch tells the peer, and posts it under the result.
    [[nodiscard]] Id note_line(const MessageArguments& given, const void* caller);
    [[nodiscard]] PostedMessage post(Id line, const MessageArguments& given);

    [[nodiscard]] int32_t world_rank_of(int peer) const;

    const Id id;
    const Facts facts;
    // Hooks, NCCL's or PyTorch's, record its calls.
    std::atomic<bool> is_hooked;

private:
    static void join_and_open_all();
    NcclComm& opened(NcclComm& order);
    [[nodiscard]] Id keep(capture::PreparedPtr prepared);

    std::mutex mutex_;  // for the members below
    NcclComm calls_;
    // A replay is launched some time after the host has asked for it, so its place among the host's own calls would
    // differ between ranks. Replays have an order of their own.
    NcclComm replays_;
    std::unordered_map<Id, capture::PreparedPtr> kept_;  // captured calls, and the lines of messages
    std::unordered_map<const capture::Prepared*, Id> kept_ids_;
    struct Replayed {
        Id captured = 0;
        int look_alikes = 0;  // plain calls with its signature that have yet to be launched
    };
    std::unordered_map<uint64_t, Replayed> by_signature_;
    bool records_replays_ = true;
};

}  // namespace lockstep::nccl
