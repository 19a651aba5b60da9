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

// What a rank needs of MPI.
class Library {
public:
    virtual ~Library() = default;

    // Makes the communicators that no replayed call makes. Collective over the whole job.
    virtual void set_up() = 0;
    // Makes a call, or starts it.
    virtual Failure call(Step step, Addresses addresses) = 0;
    virtual Failure wait(Step step) = 0;
    [[nodiscard]] virtual bool takes_device_memory() const = 0;
};

// Runs one rank's script, and checks each result.
void run_script(const Plan& plan, int32_t rank, Library& library, LogbookWriter& logbook);

}  // namespace lockstep::replay
