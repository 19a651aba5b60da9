#include "replay/emit/contents.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "model/error.hpp"
#include "replay/emit/source.hpp"
#include "replay/values/numbers.hpp"

namespace lockstep::replay {
namespace {

constexpr int64_t most_steps = 2000;
constexpr int64_t most_literal_elements = 16;

}  // namespace

Lines heading_of(const Plan& plan) {
    Lines lines{
        harmless(fmt::format("Lockstep's reproducer of {}{}.", plan.title, plan.fixed ? ", with the fix" : ""))};
    if (!plan.recorded_library.empty()) lines.push_back(harmless("Recorded under " + plan.recorded_library + "."));
    if (!std::ranges::is_sorted(plan.world_ranks) || plan.world_ranks.back() != plan.ranks() - 1) {
        lines.push_back("Its ranks stand for these of the recorded job: " + joined(as_text(plan.world_ranks)) + ".");
    }
    return lines;
}

std::vector<SharedStep> readable_steps(const Plan& plan) {
    std::vector<SharedStep> steps = merge_scripts(plan);
    // A message counts once.
    const auto calls = std::ranges::count_if(steps, [&](const SharedStep& step) {
        return !plan.collectives[step.collective].is_message || (!step.wait && step.calls[0] == sending_end);
    });
    if (calls > most_steps) {
        throw Error{
            fmt::format("a reproducer of {} calls would not be readable; choose up to {} with --finding or --seq",
                        calls, most_steps)};
    }
    return steps;
}

Fingerprint uncorrected(Fingerprint call) {
    if (call.api != Api::corrected) return call;
    call.api = Api::mpi;
    if (call.ragged) call.send = call.recv;
    for (const Side side : {Side::send, Side::recv}) {
        if (std::optional<Buffer>& buffer = buffer_of(call, side)) buffer->tensor = nullptr;
    }
    return call;
}

std::optional<Lines> literal_input(const Plan& plan, const Call& call, const Layout& input) {
    const Signature content = input.signature();
    if (call.input.bytes < content.bytes || content.elements > most_literal_elements || content.dtype == Dtype::mixed ||
        input.span() != Bounds{0, content.bytes}) {
        return std::nullopt;
    }
    std::vector<std::byte> memory(content.bytes);
    input.unpack(plan.bytes_of(call.input), memory.data());
    Lines values;
    for (int64_t index = 0; index < content.elements; ++index) {
        values.push_back(element_text(content.dtype, &memory[index * info(content.dtype).bytes]));
        if (values.back().find_first_of("nj") != std::string::npos) return std::nullopt;  // inf, nan, complex
    }
    return values;
}

}  // namespace lockstep::replay
