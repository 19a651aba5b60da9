#include "replay/run/bad_values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "model/values.hpp"
#include "rules/geometry.hpp"
#include "rules/value_layouts.hpp"

namespace lockstep::replay {
namespace {

// As traffic_of packs the data: by the datatype, and by index where the plan asks for that.
ArrayLayout replayed_layout(const Plan& plan, Step step, uint32_t arguments, DataRole role) {
    Fingerprint call = plan.arguments[arguments];
    const bool by_index = plan.collectives[step.collective].by_index || call.api == Api::corrected;
    for (const Side side : {Side::send, Side::recv}) {
        std::optional<Buffer>& buffer = buffer_of(call, side);
        if (!by_index || !buffer || !buffer->tensor || !buffer->type || buffer->type->derived() || buffer->blocks)
            continue;
        Tensor tensor = *buffer->tensor;
        tensor.raw_memory = false;
        buffer->tensor = std::make_shared<const Tensor>(std::move(tensor));
    }
    return array_layout(call, plan.seat_of(step), role);
}

// The rank's own array, unless only the right result has room for all that was compared.
ArrayLayout result_layout(const Plan& plan, Step step, int64_t elements) {
    const Call& call = plan.call_of(step);
    for (const uint32_t arguments : {call.passed, call.right}) {
        if (arguments == no_id) continue;
        ArrayLayout layout = replayed_layout(plan, step, arguments, DataRole::result);
        if (layout.position_of_sent(elements - 1) < layout.elements()) return layout;
    }
    return ArrayLayout{{elements, basic_datatype(Dtype::byte)}};
}

}  // namespace

void add_indexes(const Plan& plan, Step step, CallResult& result) {
    if (result.values.empty()) return;
    const ArrayLayout layout = result_layout(plan, step, result.elements);
    result.shape = layout.shape();
    for (ValueRow& row : result.values) {
        row.array_index = layout.index_of(layout.position_of_sent(row.index));
        if (row.replayed_wrong && !result.first_wrong) result.first_wrong = row.array_index;
    }
    if (result.non_finite == 0) return;
    const int64_t first = layout.position_of_sent(result.non_finite_position);
    result.first_non_finite = layout.index_of(first);
    if (!result.detail.empty()) return;
    result.detail = result.non_finite == 1 ? fmt::format("{} is not finite", element_name(layout, first))
                                           : fmt::format("{} elements are not finite, such as {}", result.non_finite,
                                                         element_name(layout, first));
}

std::string verdict_on_non_finite(const Plan& plan) {
    const bool was_found = plan.finding == Kind::non_finite;
    for (uint32_t id = 0; id < plan.collectives.size(); ++id) {
        const Collective& collective = plan.collectives[id];
        for (uint32_t index = 0; collective.focus && index < collective.calls.size(); ++index) {
            const Call& call = collective.calls[index];
            if (!call.happens()) continue;
            const ArrayValues input{replayed_layout(plan, {id, index}, call.passed, DataRole::input),
                                    plan.bytes_of(call.input)};
            const std::optional<BadElements> found = find_non_finite(input);
            if (!found) continue;
            const Number value = input.number(found->first);
            // An infinity may be meant.
            if (!was_found && !std::isnan(value.real()) && !std::isnan(value.imag())) continue;
            return fmt::format(
                "The library did its part, but the data is bad: rank {} passes in {} as {}. The cause lies in the "
                "program, before this call.",
                plan.world_ranks[call.rank], input.text(found->first), element_name(input.layout(), found->first));
        }
    }
    if (!was_found) return "";
    return "The replay ran without the data that holds the NaN or infinity, so it shows nothing of that. The cause "
           "lies in the program, before this call.";
}

}  // namespace lockstep::replay
