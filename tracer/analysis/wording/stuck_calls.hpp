#pragma once

#include "analysis/checks/case.hpp"

// The words for calls that do not finish although nobody is known to be absent.
namespace lockstep {

void tell_stuck(const Evidence& evidence, const StuckCall& stuck, Finding& finding);
void tell_stuck(const Evidence& evidence, const UnseenStandstill& standstill, Finding& finding);

// A sentence on how the wait of a process that gave up was ended.
[[nodiscard]] std::string timeout_text(const Evidence& evidence, ProcessId process);

// Why Lockstep cannot tell which calls have finished, and what would mend that.
inline constexpr const char* help_for_unseen_calls =
    "NCCL 2.26 or later reports which call is stuck, unless another profiler plugin is in use; so do Flight "
    "Recorder's dumps.";

}  // namespace lockstep
