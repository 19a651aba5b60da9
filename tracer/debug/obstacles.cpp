#include "debug/obstacles.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/next_steps.hpp"
#include "model/hash.hpp"
#include "model/text.hpp"

namespace lockstep::debug {
namespace {

// As the tracer takes it of an empty block.
constexpr uint64_t checksum_of_nothing = hash_of(0, 0);

std::string with_command(const Record& record, const std::string& lack, bool needs_room = false) {
    return fmt::format(
        "{}. Record the job again{}:\n  {}", printable(lack),
        needs_room ? ", with a larger --max-size than it had, such as" : "",
        printable(record_for_debug_command(record.trace(), record.process().rank, needs_room ? "--max-size 20G" : "")));
}

// No other recording would help with it.
std::optional<Obstacle> lasting_obstacle(const Record& record) {
    const Trace& trace = record.trace();
    for (size_t place = 0; place < record.steps().size(); ++place) {
        const Step step = record.steps()[place];
        const std::string_view kind =
            step.call ? unfed_kind(trace, trace.context(step.call)) : unfed_kind(trace, step.message);
        if (kind.empty()) continue;
        return Obstacle{place, printable(fmt::format("{} called {}, and a rerun cannot feed {}", record.rank_text(),
                                                     record.name(step), kind))};
    }
    return std::nullopt;
}

bool lacks_result(const Record& record, Step step) {
    const Payload* const payload = record.payload(step);
    if (payload != nullptr && payload->output_key != 0) return false;
    if (payload != nullptr &&
        std::ranges::count(payload->received, checksum_of_nothing) < std::ssize(payload->received))
        return true;
    if (step.call) return false;
    const Messages& messages = *record.trace().messages;
    return messages.context(step.message).direction() == Direction::receive &&
           messages[step.message].state == MessageState::done && messages.bytes(step.message).value_or(0) > 0;
}

bool lacks_history(const Record& record) {
    const Process& process = record.process();
    const auto is_cut = [](const Gap& gap) { return gap.kind == GapKind::history_dropped; };
    return process.calls_dropped > 0 || !process.losses.empty() || std::ranges::any_of(process.gaps, is_cut);
}

bool lacks_answers(const Record& record) {
    const bool has_mpi = !record.answers(AnswerKind::mpi_launch, 0).empty();
    const auto needs_mpi = [&](Step step) { return record.arguments(step).api == Api::mpi; };
    return !has_mpi &&
           (record.answers(AnswerKind::torch_launch, 0).empty() || std::ranges::any_of(record.steps(), needs_mpi));
}

}  // namespace

std::string lack_of_result(const Record& record, Step step) {
    const auto is_about_size = [](const Gap& gap) { return gap.text.find("--max-size") != std::string::npos; };
    return with_command(record,
                        fmt::format("the trace lacks what {} received in {}", record.rank_text(), record.name(step)),
                        std::ranges::any_of(record.process().gaps, is_about_size));
}

std::optional<Obstacle> first_obstacle(const Record& record, std::optional<size_t> stop) {
    std::optional<Obstacle> lasting = lasting_obstacle(record);
    if (lasting && lasting->step <= stop.value_or(lasting->step)) return lasting;
    const std::string rank = record.rank_text();
    if (record.process().imported)
        return Obstacle{0, with_command(record, "this trace comes from another tool's log, which holds no data")};
    if (lacks_history(record)) {
        return Obstacle{0, with_command(record,
                                        "a rerun starts at the beginning, and the oldest calls of " + rank +
                                            " were dropped for the size cap",
                                        true)};
    }
    if (lacks_answers(record)) {
        const std::string limit = lasting ? ". It can then reach the stop, but not the end: " + lasting->text : "";
        return Obstacle{0, with_command(record, "a rerun needs all that " + rank +
                                                    " received, and only --payload full --messages keeps that, unless "
                                                    "--payload-only leaves out the rank or some of its calls" +
                                                    limit)};
    }
    for (size_t place = 0; place < (lasting ? lasting->step : record.steps().size()); ++place) {
        const Step step = record.steps()[place];
        if (lacks_result(record, step)) return Obstacle{place, lack_of_result(record, step)};
    }
    return lasting;
}

}  // namespace lockstep::debug
