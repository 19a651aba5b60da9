#pragma once

#include <memory>
#include <string>

#include "viewer/state/task.hpp"

namespace lockstep::viewer {

// Asks a running job for its stacks every few seconds, while they are wanted. They arrive with the trace's refreshes.
class StackSampler {
public:
    explicit StackSampler(std::string trace) : trace_{std::move(trace)} {}

    void update(bool wanted);

private:
    std::string trace_;
    std::unique_ptr<Task> asking_;
};

}  // namespace lockstep::viewer
