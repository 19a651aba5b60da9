#pragma once

#include <cstdint>
#include <vector>

#include "store/rows.hpp"

// Step marks are stored many to a row, since a job may have one for every few calls.
namespace lockstep::store {

struct StoredStep {
    int64_t time_ns = 0;
    int64_t next_call = 0;
};

class StepWriter {
public:
    StepWriter(Database& database, int64_t process) : database_{database}, process_{process} {}

    // Numbers must ascend within a process. A row has the number of its first step.
    void append(int64_t number, StoredStep step);
    void flush();

private:
    Database& database_;
    int64_t process_;
    int64_t first_number_ = 0;
    std::vector<StoredStep> steps_;
};

}  // namespace lockstep::store

namespace lockstep::spool {
LOCKSTEP_LAYOUT(store::StoredStep, x.time_ns, x.next_call);
}  // namespace lockstep::spool
