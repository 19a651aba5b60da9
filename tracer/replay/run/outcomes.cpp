#include "replay/run/outcomes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "model/back_ends.hpp"
#include "model/text.hpp"
#include "replay/plan/layout.hpp"
#include "replay/run/bad_values.hpp"

namespace lockstep::replay {
namespace {

CallResult named(const Plan& plan, Step step, CallResult result) {
    const Call& call = plan.call_of(step);
    result.origin = call.origin;
    add_indexes(plan, step, result);
    result.call = plan.name_of(step);
    if (call.happens())
        result.arguments = arguments_text(plan.collectives[step.collective], plan.arguments[call.passed]);
    return result;
}

std::string_view library_of(const Observation& seen) { return seen.issuer == Issuer::mpi ? "MPI library" : "library"; }

// What became of a rank that did not reach the end of its script.
CallResult last_words(const Status& status, const Observation& seen) {
    if (status.signal != 0) {
        return {.outcome = Outcome::crash, .detail = ending_text({EndKind::crashed, status.signal})};
    }
    if (status.exited)
        return {.outcome = Outcome::error, .detail = fmt::format("the {} ended the process", library_of(seen))};
    if (!seen.ending) {
        return {.outcome = Outcome::hang, .detail = fmt::format("no progress for {:g} s", seen.standstill_s)};
    }
    const bool explained = std::ranges::any_of(
        seen.logbooks, [](const Logbook& other) { return other.status.signal != 0 || other.status.exited; });
    if (explained) return {.outcome = Outcome::hang, .detail = "still waiting when another rank's end stopped the job"};
    return {.outcome = Outcome::crash,
            .detail = fmt::format("the job was aborted, with status {}", seen.ending->exit_status())};
}

RankResult result_of_rank(const Plan& plan, int32_t rank, const Observation& seen) {
    const Logbook& logbook = seen.logbooks[rank];
    const Status& status = logbook.status;
    RankResult result{.rank = plan.world_ranks[rank],
                      .calls_done = status.calls_done,
                      .calls_failed = status.calls_failed,
                      .calls_like_recorded = status.calls_like_recorded,
                      .calls_unlike_recorded = status.calls_unlike_recorded,
                      .messages_done = status.messages_done};
    for (const Report& report : logbook.reports) result.calls.push_back(named(plan, report.step, report.result));
    if (status.phase != Phase::done) {
        CallResult last = last_words(status, seen);
        const std::vector<Step>& script = plan.scripts[rank];
        if (status.step < script.size()) {
            last = named(plan, script[status.step], std::move(last));
        } else {
            last.call = "after its last call";
        }
        result.calls.push_back(std::move(last));
        ++result.calls_failed;
    }
    return result;
}

// A rank that leaves out a call does not get what the others send it, even if they never notice.
void add_missed_results(const Plan& plan, std::vector<RankResult>& ranks) {
    for (uint32_t id = 0; id < plan.collectives.size(); ++id) {
        const Collective& collective = plan.collectives[id];
        for (uint32_t index = 0; collective.fault && index < collective.calls.size(); ++index) {
            const Call& call = collective.calls[index];
            RankResult& rank = ranks[call.rank];
            if (call.happens() || call.right == no_id || rank.calls_failed > 0) continue;
            const Seat seat = plan.seat_of(collective, index);
            const int64_t elements = traffic_of(plan.arguments[call.right], seat).output.signature().elements;
            if (elements == 0) continue;
            ++rank.calls_failed;
            rank.calls.push_back(named(plan, {id, index},
                                       {.outcome = Outcome::wrong_result,
                                        .detail = "never made the call, so it lacks the result",
                                        .elements = elements,
                                        .wrong = elements}));
        }
    }
}

// Drops a rank's clean calls if it has a notable one, and puts the failures first.
void keep_calls_of_interest(RankResult& rank) {
    const auto is_notable = [](const CallResult& call) {
        return call.outcome != Outcome::clean || call.unlike_recorded > 0;
    };
    if (std::ranges::any_of(rank.calls, is_notable)) std::erase_if(rank.calls, std::not_fn(is_notable));
    std::stable_partition(rank.calls.begin(), rank.calls.end(),
                          [](const CallResult& call) { return call.outcome != Outcome::clean; });
    for (const CallResult& call : rank.calls) rank.outcome = std::max(rank.outcome, call.outcome);
}

// The first fault that any rank reached. Where that is only a wait in vain, a faulty message is its cause.
std::optional<Kind> fault_reached(const Plan& plan, const Observation& seen) {
    std::optional<Kind> first;
    if (plan.orders_conflict) first = Kind::deadlock;
    for (int32_t rank = 0; rank < plan.ranks(); ++rank) {
        const std::vector<Step>& script = plan.scripts[rank];
        for (size_t step = 0; step < script.size() && step <= seen.logbooks[rank].status.step; ++step) {
            const Collective& collective = plan.collectives[script[step].collective];
            if (collective.fault && (!first || collective.is_message)) first = collective.fault;
            if (first && first != Kind::missing_rank && first != Kind::deadlock) return first;
        }
    }
    return first;
}

// MPI-4.1 6.9.2 lists the types for each operation. Libraries allow more, so this only explains a refusal.
bool lacks_operation(const Fingerprint& call) {
    const Buffer* const buffer = call.primary();
    if (!buffer || !buffer->type || call.reduce_op == ReduceOp::none || call.reduce_op == ReduceOp::user) return false;
    const bool locates = call.reduce_op == ReduceOp::minloc || call.reduce_op == ReduceOp::maxloc;
    if (locates || buffer->type->combiner == Combiner::pair)
        return locates != (buffer->type->combiner == Combiner::pair);
    const bool logical = call.reduce_op >= ReduceOp::land && call.reduce_op <= ReduceOp::lxor;
    const bool bitwise = call.reduce_op >= ReduceOp::band && call.reduce_op <= ReduceOp::bxor;
    switch (info(buffer->type->dtype).kind) {
        case NumberKind::none: return !bitwise;
        case NumberKind::boolean: return !logical;
        case NumberKind::floating: return logical || bitwise;
        case NumberKind::complex:
            return logical || bitwise || call.reduce_op == ReduceOp::min || call.reduce_op == ReduceOp::max;
        default: return false;
    }
}

bool failed_for_its_operation(const Plan& plan, const Observation& seen) {
    const auto lacks = [&](Step step) {
        const Call& call = plan.call_of(step);
        return call.happens() && back_end_of(plan.arguments[call.passed]).has_mpi_arguments &&
               lacks_operation(plan.arguments[call.passed]);
    };
    for (int32_t rank = 0; rank < plan.ranks(); ++rank) {
        const Logbook& logbook = seen.logbooks[rank];
        const std::vector<Step>& script = plan.scripts[rank];
        if (logbook.status.phase != Phase::done && logbook.status.step < script.size() &&
            lacks(script[logbook.status.step]))
            return true;
        for (const Report& report : logbook.reports) {
            if (report.result.outcome != Outcome::clean && lacks(report.step)) return true;
        }
    }
    return false;
}

std::string fault_text(Kind kind) {
    std::string text{kind_name(kind)};
    std::ranges::replace(text, '_', ' ');
    return text;
}

std::string clean_verdict(const Plan& plan, const Result& result, std::optional<Kind> fault) {
    int64_t like = 0;
    int64_t unlike = 0;
    for (const RankResult& rank : result.ranks) {
        like += rank.calls_like_recorded;
        unlike += rank.calls_unlike_recorded;
    }
    if (fault == Kind::call_mismatch && !plan.fixed)
        return "These are different calls whose sizes fit, so unrelated data is mixed without an error.";
    if (fault && !plan.fixed) {
        return fmt::format("The calls are erroneous ({}), but did no harm this time under {}.", fault_text(*fault),
                           result.library);
    }
    if (unlike > 0) {
        return fmt::format(
            "Every result is right here, but {} of the recorded ones {} not. The cause lies in an earlier "
            "call, or in the library that recorded them ({}).",
            unlike, unlike == 1 ? "is" : "are", plan.recorded_library);
    }
    if (std::string verdict = verdict_on_non_finite(plan); !verdict.empty()) return verdict;
    if (plan.finding && !plan.fixed && plan.changes.empty()) {
        return fmt::format("Every result is right, so the finding ({}) does not show in these calls alone.",
                           fault_text(*plan.finding));
    }
    const auto is_idle = [](const RankResult& rank) { return rank.calls_done + rank.messages_done == 0; };
    if (std::ranges::all_of(result.ranks, is_idle)) return "No call is left to run.";
    if (like > 0) return fmt::format("Every result is right, and all {} that were recorded match.", like);
    return "Every result is right.";
}

void give_verdict(const Plan& plan, const Observation& seen, Result& result) {
    std::optional<Kind> fault = fault_reached(plan, seen);
    // A rank that failed, or that waits elsewhere, has skipped nothing.
    if (fault == Kind::missing_rank && plan.finding && traits_of(*plan.finding).is_outcome) fault = plan.finding;
    if (result.outcome == Outcome::clean) {
        result.verdict = clean_verdict(plan, result, fault);
    } else if (fault) {
        result.cause = Cause::program;
        result.verdict =
            fmt::format(fmt::runtime(plan.fixed ? "The fix was not enough for this fault of the program's ({})."
                                                : "The fault is the program's ({})."),
                        fault_text(*fault));
    } else if (failed_for_its_operation(plan, seen)) {
        result.cause = Cause::program;
        result.verdict = "The fault is the program's: MPI does not define that reduction for that datatype.";
    } else {
        result.cause = Cause::library;
        result.verdict = fmt::format("The calls are valid and the ranks agree, so the fault is the {}'s ({}).",
                                     library_of(seen), result.library);
    }
}

std::string device_note(DeviceUse use) {
    switch (use) {
        case DeviceUse::no_gpu: return "There is no GPU here, so device buffers were replayed on the host.";
        case DeviceUse::staged:
            return "Device buffers lay on a GPU, and went through the host because this MPI is not CUDA-aware.";
        default: return "Device buffers lay on a GPU.";
    }
}

}  // namespace

std::string_view outcome_name(Outcome outcome) {
    constexpr std::string_view names[] = {"clean", "wrong_result", "hang", "error", "crash"};
    return names[static_cast<size_t>(outcome)];
}

Result result_of(const Plan& plan, const Observation& seen) {
    Result result{.title = plan.title, .changes = plan.changes, .notes = plan.notes};
    for (int32_t rank = 0; rank < plan.ranks(); ++rank) {
        const Status& status = seen.logbooks[rank].status;
        result.ranks.push_back(result_of_rank(plan, rank, seen));
        if (result.library.empty()) result.library = status.message.data();
        const std::string note = device_note(status.device_use);
        if (status.device_use != DeviceUse::none && std::ranges::count(result.notes, note) == 0) {
            result.notes.push_back(note);
        }
    }
    add_missed_results(plan, result.ranks);
    for (RankResult& rank : result.ranks) {
        keep_calls_of_interest(rank);
        result.outcome = std::max(result.outcome, rank.outcome);
    }
    give_verdict(plan, seen, result);
    return result;
}

}  // namespace lockstep::replay
