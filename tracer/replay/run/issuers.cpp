#include "replay/run/issuers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launch/command_line.hpp"
#include "launch/own_mpi_job.hpp"
#include "model/back_ends.hpp"
#include "replay/plan/torch_calls.hpp"
#include "replay/run/torch_job.hpp"

namespace lockstep::replay {
namespace {

void add_note(Result& result, const std::string& note) {
    if (std::ranges::count(result.notes, note) == 0) result.notes.push_back(note);
}

void note_equivalents(const Fingerprint& call, std::string_view interface, Result& result) {
    add_note(result,
             fmt::format("{} calls were replayed as the equivalent {} calls.", back_end_of(call).interface, interface));
}

void note_division(Result& result) { add_note(result, "A mean was replayed as a sum, and then divided."); }

void add_notes_of_mpi(const Plan& plan, Result& result) {
    for (const Fingerprint& call : plan.arguments) {
        if (!back_end_of(call).runs_on_mpi) note_equivalents(call, "MPI", result);
        if (call.api == Api::corrected) continue;
        if (call.reduce_op != ReduceOp::user && needs_own_operation(call)) {
            add_note(result, fmt::format("MPI cannot do this reduction on {}, so a user-defined operation did it.",
                                         info(call.primary()->type->dtype).name));
        }
        if (call.reduce_op == ReduceOp::mean) note_division(result);
    }
}

bool is_on_device(const Fingerprint& call) {
    const Memory memory = call.primary() != nullptr ? call.primary()->device.memory : Memory::unknown;
    return memory == Memory::cuda || memory == Memory::managed;
}

void add_notes_of_torch(const Plan& plan, const TorchCalls& calls, bool has_nccl, Result& result) {
    const bool lacks_gpus = calls.wants_nccl() && !has_nccl;
    if (lacks_gpus) {
        add_note(result,
                 "There is no GPU for each rank here, so gloo stood in for NCCL, with the buffers on the host.");
    }
    for (const Step step : calls.distinct_steps()) {
        const Fingerprint& arguments = plan.arguments[plan.call_of(step).passed];
        const TorchCall call = calls.call_for(step, has_nccl);
        if (call.function.empty()) {
            add_note(result, "Groups were made with new_group before the first call, in place of MPI's constructors.");
        } else if (arguments.api != Api::torch && !call.corrected && arguments.primary() != nullptr) {
            note_equivalents(arguments, "torch.distributed", result);
        }
        if (!lacks_gpus && is_on_device(arguments) && calls.carrier_of(step, has_nccl) == Carrier::gloo) {
            add_note(result, "Calls and messages that went over gloo had their device buffers on the host.");
        }
        if (call.leaves_division) note_division(result);
        if (call.widened != Dtype::unknown) {
            add_note(result,
                     fmt::format("gloo lacks {}, so that went as {}.", call.gloo_lacks, torch_name(call.widened)));
        }
        if (info(arguments.op).flow == Flow::allgather && call.function == "all_to_all_single") {
            add_note(result, "gloo lacks an all_gather of unequal sizes, so all_to_all_single stood in.");
        }
    }
}

// The C++ library prints the exception that nobody caught as "  what():  [enforce fail at FILE:LINE] TEXT".
std::string uncaught_exception_in(const std::string& errors) {
    constexpr std::string_view mark = "what():  ";
    size_t start = errors.rfind(mark);
    if (start == std::string::npos) return "";
    start += mark.size();
    const std::string line = errors.substr(start, errors.find('\n', start) - start);
    const size_t place_ends = line.starts_with('[') ? line.find("] ") : std::string::npos;
    return place_ends == std::string::npos ? line : line.substr(place_ends + 2);
}

void explain_aborts(const std::string& folder, Result& result) {
    for (int32_t rank = 0; rank < std::ssize(result.ranks); ++rank) {
        for (CallResult& call : result.ranks[rank].calls) {
            if (call.outcome != Outcome::crash) continue;
            const std::string words = uncaught_exception_in(small_text_file(errors_path(folder, rank)));
            if (!words.empty()) call.detail += "\n" + words;
        }
    }
}

// The ranks may agree on a call that gloo has never offered.
void explain_refusal(const Plan& plan, const TorchCalls& calls, const Observation& seen, bool has_nccl,
                     Result& result) {
    for (const Logbook& logbook : seen.logbooks) {
        for (const auto& [step, call] : logbook.reports) {
            const bool is_refusal = call.outcome == Outcome::error && calls.is_at_home(step, has_nccl) &&
                                    calls.carrier_of(step, has_nccl) == Carrier::gloo;
            const std::string lack = is_refusal ? calls.call_for(step, has_nccl).gloo_lacks : "";
            if (lack.empty()) continue;
            result.cause = Cause::program;
            result.verdict =
                fmt::format("The fault is the program's: {} needs {}, which gloo lacks.", plan.name_of(step), lack);
            return;
        }
    }
}

}  // namespace

Issuer issuer_for(const Plan& plan, const RunOptions& options) {
    if (options.issuer) return *options.issuer;
    if (!options.mpi.empty()) return Issuer::mpi;
    if (!options.python.empty() || is_torchrun(options.launcher)) return Issuer::torch;
    const bool suits_torch = plan.recorded_library.starts_with("PyTorch") ||
                             std::ranges::any_of(plan.arguments, [](const Fingerprint& call) {
                                 return call.api == Api::torch || call.api == Api::nccl;
                             });
    return suits_torch && !can_start_mpi_program("replay", options.launcher) ? Issuer::torch : Issuer::mpi;
}

void add_issuers_account(const Plan& plan, const Observation& seen, const std::string& folder, Result& result) {
    if (seen.issuer == Issuer::mpi) return add_notes_of_mpi(plan, result);
    const TorchCalls calls{plan};
    const bool has_nccl = result.library.ends_with("NCCL");
    add_notes_of_torch(plan, calls, has_nccl, result);
    explain_aborts(folder, result);
    if (result.cause != Cause::program) explain_refusal(plan, calls, seen, has_nccl, result);
}

std::string errors_of_ranks(const Plan& plan, const std::string& folder) {
    std::string text;
    for (int32_t rank = 0; rank < plan.ranks(); ++rank) text += small_text_file(errors_path(folder, rank));
    return text;
}

}  // namespace lockstep::replay
