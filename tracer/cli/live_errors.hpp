#pragma once

#include <chrono>
#include <map>
#include <set>
#include <string>

#include "analysis/checker/checker.hpp"

namespace lockstep::cli {

// Prints a running job's errors as they are proven, each once.
class LiveErrors {
public:
    // An error is printed once it has stood for a moment. The calls right after a mismatch may show that it was a skip,
    // and a job that dies of it has its report anyway.
    void note(const Excerpt& verdict, const std::string& trace_path);
    // Whether an error is waiting for that moment to pass.
    [[nodiscard]] bool any_pending() const { return !first_seen_.empty(); }
    // Prints it now, unless it has been.
    void print(const Trace& trace, const Finding& finding, const std::string& trace_path);

private:
    std::map<std::string, std::chrono::steady_clock::time_point> first_seen_;  // these two go by title
    std::set<std::string> printed_;
};

}  // namespace lockstep::cli
