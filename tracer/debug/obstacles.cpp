#include "debug/obstacles.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/next_steps.hpp"
#include "model/back_ends.hpp"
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

// Empty if a rerun can feed such calls.
std::string unfed_kind(const Fingerprint& call) {
    if (!back_end_of(call).runs_on_mpi && call.api != Api::torch) return std::string{back_end_of(call).name};
    for (const std::optional<Buffer>* side : {&call.send, &call.recv}) {
        if (*side && ((*side)->device.memory == Memory::cuda || (*side)->device.memory == Memory::managed))
            return "data on a GPU";
    }
    if (call.recv && call.recv->type && !call.recv->type->layout_known)
        return "a datatype whose layout is not recorded";
    switch (call.op) {
        case Op::file_open: return "MPI-IO";
        case Op::win_create:
        case Op::win_allocate:
        case Op::win_allocate_shared:
        case Op::win_create_dynamic: return "one-sided communication";
        case Op::comm_spawn:
        case Op::comm_spawn_multiple:
        case Op::comm_accept:
        case Op::comm_connect: return "spawn and connect";
        default: return "";
    }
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

std::optional<std::string> obstacle_at(const Record& record, Step step) {
    std::string kind = unfed_kind(record.arguments(step));
    if (!step.call && kind.empty()) {
        const MessageContext& context = record.trace().messages->context(step.message);
        const bool is_released = (*record.trace().messages)[step.message].state == MessageState::released;
        if (context.function.starts_with("Isendrecv")) kind = "Isendrecv";
        if (is_released && context.direction() == Direction::receive) kind = "a receive whose request was freed";
    }
    if (!kind.empty())
        return printable(
            fmt::format("{} called {}, and a rerun cannot feed {}", record.rank_text(), record.name(step), kind));
    return lacks_result(record, step) ? std::optional{lack_of_result(record, step)} : std::nullopt;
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

std::optional<Obstacle> first_obstacle(const Record& record) {
    const std::string rank = record.rank_text();
    if (record.process().imported)
        return Obstacle{0, with_command(record, "this trace comes from another tool's log, which holds no data")};
    // No other recording would help with these, so they are named first.
    const auto is_unfed = [&](Step step) { return !unfed_kind(record.arguments(step)).empty(); };
    const auto unfed = std::ranges::find_if(record.steps(), is_unfed);
    if (unfed == record.steps().begin() && unfed != record.steps().end())
        return Obstacle{0, *obstacle_at(record, *unfed)};
    if (lacks_history(record)) {
        return Obstacle{0, with_command(record,
                                        "a rerun starts at the beginning, and the oldest calls of " + rank +
                                            " were dropped for the size cap",
                                        true)};
    }
    if (lacks_answers(record)) {
        const std::string limit = unfed != record.steps().end() ? ". Even then, " + *obstacle_at(record, *unfed) : "";
        return Obstacle{0, with_command(record, "a rerun needs all that " + rank +
                                                    " received, and only --payload full --messages keeps that, unless "
                                                    "--payload-only leaves out the rank or some of its calls" +
                                                    limit)};
    }
    for (size_t place = 0; place < record.steps().size(); ++place) {
        if (auto text = obstacle_at(record, record.steps()[place])) return Obstacle{place, std::move(*text)};
    }
    return std::nullopt;
}

}  // namespace lockstep::debug
