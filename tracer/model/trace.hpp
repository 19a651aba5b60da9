#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/comm.hpp"
#include "model/fingerprint.hpp"
#include "model/ids.hpp"
#include "model/process.hpp"
#include "model/site.hpp"

namespace lockstep {

struct Messages;

// A run in memory: all its processes, with all their calls or an excerpt of them and the communicators that those need.
// Equal fingerprints, sites, stacks and labels are stored once, so equal ids mean equal content.
struct Trace {
    std::string run_id;
    std::string command;
    std::string source;  // empty if Lockstep recorded it, else the imported format
    int64_t start_unix_ns = 0;

    std::vector<Process> processes;
    std::vector<Comm> comms;
    std::vector<Fingerprint> fingerprints;
    std::vector<Site> sites;
    std::vector<std::vector<SiteId>> stacks;  // innermost frame first
    std::vector<std::string> labels;
    std::vector<Gap> gaps;                     // those of no single process
    std::shared_ptr<const Messages> messages;  // null if none is in memory

    // Appends a call to its process and to its lane.
    CallRef add_call(ProcessId process, ContextId context, int64_t seq, int64_t enter_ns);

    [[nodiscard]] const CallContext& context(CallRef call) const {
        return processes[call.process].context_of(call.index);
    }
    [[nodiscard]] const Fingerprint& fingerprint(CallRef call) const { return fingerprints[context(call).fingerprint]; }
    [[nodiscard]] int32_t rank(CallRef call) const { return processes[call.process].rank; }
    [[nodiscard]] int64_t enter_ns(CallRef call) const { return processes[call.process].calls.enter_ns(call.index); }
    [[nodiscard]] std::optional<int64_t> exit_ns(CallRef call) const {
        return processes[call.process].calls.exit_ns(call.index);
    }
    // Null where the call has none.
    [[nodiscard]] const Site* site(CallRef call) const;
    [[nodiscard]] const CallDetail* detail(CallRef call) const;
    // Whether the call's exit, or the lack of one, tells that it has finished or not. A call that was only queued has
    // the host's return as its exit, unless it was followed onto the device.
    [[nodiscard]] bool shows_completion(CallRef call) const {
        return !fingerprint(call).only_enqueued || followed(call);
    }
    // Whether the host has handed the call to a device that reports on it.
    [[nodiscard]] bool followed(CallRef call) const;
    // When the host went on; what SQL calls exit_ns.
    [[nodiscard]] std::optional<int64_t> returned_ns(CallRef call) const;
    // From 0. None if the process has no steps.
    [[nodiscard]] std::optional<int64_t> step(CallRef call) const;
    // no_seq for a call on no communicator.
    [[nodiscard]] int64_t seq(CallRef call) const;
    // The composite that a part belongs to: the thread's latest before it. False for other calls.
    [[nodiscard]] CallRef parent(CallRef call) const;

    // Those left out of an excerpt too.
    [[nodiscard]] int64_t call_count() const;
    // The size of the largest world.
    [[nodiscard]] int32_t rank_count() const;
    [[nodiscard]] bool running() const;
};

}  // namespace lockstep
