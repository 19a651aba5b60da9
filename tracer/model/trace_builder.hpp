#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/trace.hpp"

namespace lockstep {

struct CallDescription {
    CommId comm = no_id;
    Fingerprint fingerprint;
    std::optional<Site> site;
    std::vector<Site> stack;
    std::string label;
    uint32_t thread = 0;
    Nesting nesting = Nesting::single;
};

// Makes a Trace by value, storing repeated content once: for importers, generators and tests.
class TraceBuilder {
public:
    ProcessId add_process(Process process);
    // Members are given by world rank, and tied to the processes of comm.world added so far.
    CommId add_comm(Comm comm, const std::vector<int32_t>& world_ranks);
    // The process must be a member of the call's communicator, if it has one.
    ContextId context(ProcessId process, const CallDescription& call);
    SiteId site(const Site& site);

    [[nodiscard]] Trace& trace() { return trace_; }

private:
    // Keyed by 64-bit content hashes, which are taken not to collide.
    using Ids = std::unordered_map<uint64_t, uint32_t>;

    Trace trace_;
    Ids processes_, members_, fingerprints_, sites_, stacks_, labels_, contexts_;
};

}  // namespace lockstep
