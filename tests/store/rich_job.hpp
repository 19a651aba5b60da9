#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/trace.hpp"

namespace lockstep::testing {

inline constexpr const char* awkward_label = "a \"b\" 'c' %s ## \x1b[31m \xc3\xa9";

// Records a job of three ranks that uses every kind of record. Rank 2 ends in a Waitall, killed by SIGTERM.
void record_rich_job(const std::string& trace);
// The same, and then a launch whose counts keep changing, with a call that stays open for long. `midway` is called
// while it is open.
void record_richer_job(
    const std::string& trace, const std::function<void()>& midway = [] {});
// The input that its Alltoallv records.
[[nodiscard]] std::vector<std::byte> rich_job_data();

// Everything in a trace as text, whatever ids it has. Without times, two recordings of one job read the same.
[[nodiscard]] std::string describe(const Trace& trace, bool with_times = true);
[[nodiscard]] std::string describe_call(const Trace& trace, CallRef call);

}  // namespace lockstep::testing
