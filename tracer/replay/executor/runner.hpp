#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "replay/executor/logbook.hpp"
#include "replay/plan/plan.hpp"

namespace lockstep::replay {

// The buffers of Fingerprint::send and Fingerprint::recv; null for a side that the call lacks.
struct Addresses {
    void* send = nullptr;
    void* recv = nullptr;
};

// The library's message, if a call failed.
using Failure = std::optional<std::string>;

// How a library deals with buffers that were on a GPU.
enum class DeviceAccess : uint8_t {
    through_host,
    direct,
    its_own,  // it takes the host's buffers, and moves them to a GPU by itself
};

// What a rank needs of MPI or torch.distributed.
class Library {
public:
    virtual ~Library() = default;

    // Makes the communicators that no replayed call makes. Collective over the whole job.
    virtual void set_up() = 0;
    // Makes a call, or starts it.
    virtual Failure call(Step step, Addresses addresses) = 0;
    virtual Failure wait(Step step) = 0;
    [[nodiscard]] virtual DeviceAccess device_access() const = 0;
    // Whether it ignores a call from outside the group as PyTorch does, so that it can be given one.
    [[nodiscard]] virtual bool takes_outsiders() const { return false; }
    // Whether it gives this call's mean, and not just the sum.
    [[nodiscard]] virtual bool averages(Step /*step*/) const { return false; }
};

// Runs one rank's script, and checks each result.
void run_script(const Plan& plan, int32_t rank, Library& library, LogbookWriter& logbook);

}  // namespace lockstep::replay
