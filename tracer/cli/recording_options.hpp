#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"
#include "launch/job.hpp"

namespace lockstep::cli {

// The options that `run` and `env` turn into the tracer's environment variables.
struct RecordingOptions {
    std::string trace;
    std::string run_id;
    std::string payload;
    std::string payload_only;
    std::vector<std::string> own;
    bool stacks = false;
    bool messages = false;
    bool guard = false;
    std::string repair;
    std::string max_size;
    std::string hang_after;

    void declare(Arguments& arguments);
    // Takes what the command line left open from the user's LOCKSTEP_ variables.
    void inherit();
    // Throws Error for a value that the tracer would not understand.
    void validate() const;

    [[nodiscard]] double hang_after_seconds() const;
    // One for each option that is set.
    [[nodiscard]] EnvironmentChanges variables() const;
};

}  // namespace lockstep::cli
