#include "analysis/next_steps.hpp"

#include <algorithm>

#include "analysis/outcome.hpp"
#include "model/back_ends.hpp"
#include "model/text.hpp"

namespace lockstep {

std::optional<std::string> debug_command(const Trace& trace, const Finding& finding, const std::string& trace_path) {
    const auto is_out_of_reach = [](const Fingerprint& call) {
        const bool is_on_gpu = call.primary() && call.primary()->device.memory == Memory::cuda;
        return is_on_gpu || !(back_end_of(call).runs_on_mpi || call.api == Api::torch);
    };
    if (!trace.source.empty() || std::ranges::any_of(trace.fingerprints, is_out_of_reach)) return std::nullopt;
    const bool shows_ranks = !finding.groups.empty() && !finding.groups.back().ranks.empty();
    if (finding.suspects.empty() && !shows_ranks) return std::nullopt;
    const int32_t rank = (finding.suspects.empty() ? finding.groups.back().ranks : finding.suspects).front();
    return "lockstep debug " + shell_quoted(trace_path) + " --rank " + std::to_string(rank) +
           (finding.id == 0 ? "" : " --finding " + std::to_string(finding.id)) + " -- PROGRAM";
}

std::string record_for_debug_command(const Trace& trace, int32_t rank, const std::string& more_options) {
    const std::string number = std::to_string(rank);
    const bool may_hang = job_outcome(trace) == JobOutcome::killed || trace.running();
    return "lockstep run --payload full --messages --payload-only rank=" + number +
           (more_options.empty() ? "" : " " + more_options) + (may_hang ? " --on-hang kill" : "") + " -o rank" +
           number + ".db -- " + (trace.command.empty() ? "COMMAND" : trace.command);
}

}  // namespace lockstep
