#include "analysis/wording/values.hpp"

#include <algorithm>

#include "analysis/call_fields.hpp"
#include "analysis/recorded_values.hpp"
#include "analysis/thresholds.hpp"
#include "model/text.hpp"
#include "rules/meeting.hpp"

namespace lockstep {
namespace {

constexpr size_t most_parameters_named = 3;

// "`a`, `b` and `c`", or "`a`, `b`, `c` and 5 more parameters"
std::string parameters_text(const std::vector<std::string>& names) {
    const size_t named = std::min(names.size(), most_parameters_named);
    std::string text;
    for (size_t index = 0; index < named; ++index)
        text += (index == 0 ? "`" : index + 1 == names.size() ? " and `" : ", `") + names[index] + "`";
    if (named < names.size()) text += " and " + counted(static_cast<int64_t>(names.size() - named), "more parameter");
    return text;
}

// " in step 3", or " at #12" in a program without steps
std::string moment_of(const Trace& trace, CallRef call) {
    const std::optional<int64_t> step = trace.step(call);
    return step ? " in step " + std::to_string(*step) : " at #" + std::to_string(trace.seq(call));
}

// Says which element it is, if the tracer has noted that for this call: the finding's own, or a part of it.
bool tell_of_element(const Trace& trace, CallRef call, Finding& finding) {
    const Payload* const payload = payload_in(trace, call);
    if (payload == nullptr) return false;
    const ArrayLayout layout = array_layout(trace, call, DataRole::input);
    const std::optional<BadElements> found = noted_non_finite(*payload, layout);
    if (!found) return false;
    if (call == finding.call) finding.values = bad_values(trace.rank(call), layout, *found);
    if ((payload->input_key != 0 || layout.elements() == 1) && payload->non_finite_part.empty())
        finding.help = "look at how this rank computed its input.";
    if (layout.elements() == 1) return true;

    std::string place = element_name(layout, found->first);
    if (!payload->index_in_part.empty())
        place = "element " + shape_text(payload->index_in_part) + " of that gradient, or " + place;
    if (const Fingerprint& arguments = trace.fingerprint(call);
        !arguments.send && info(arguments.op).flow != Flow::alltoall)
        place += ", its own block of the receive buffer";
    if (call != finding.call) place += " in " + call_name(trace, call) + ", a part of this call";
    std::string words = finding.suspects.size() > 1 ? "on rank " + std::to_string(trace.rank(call)) + ", " : "";
    words += (found->count == 1 ? "it is " : "the first is ") + place;
    finding.message += " " + sentence(words);
    if (found->count == 1) finding.message += " All others are finite.";
    if (found->count > 1) {
        finding.message +=
            " " + std::to_string(found->count) + " of " + counted(layout.elements(), "element") + " are not finite.";
    }
    return true;
}

}  // namespace

void tell_of_values(const Trace& trace, const NonFinite& value, Finding& finding) {
    const bool has_step = trace.step(finding.call).has_value();
    std::string words = ranks_text(finding.suspects) + " passed in " + (value.nan ? "a NaN" : "an infinity");
    if (has_step) words += moment_of(trace, finding.call);
    if (!value.parameter.empty()) {
        words += ", in the gradient of `" + value.parameter + "`";
        finding.help =
            "look at this rank's batch and loss in this step; torch.autograd.detect_anomaly names the "
            "operation that made a NaN.";
    } else if (value.is_first && !has_step) {
        words += ", the first in any collective";
    }
    finding.message = sentence(words);
    bool is_told = tell_of_element(trace, finding.call, finding);
    for (const CallRef part : parts_of(trace, finding.call)) is_told = is_told || tell_of_element(trace, part, finding);
    if (!value.is_first) finding.message += " The calls before it show no source, so it is probably a new one.";
}

// Solvers and training loops stop when they meet a NaN, on whichever rank notices first.
void tell_of_recent_nan(const Trace& trace, const RankFailure& failure, std::span<const Case> cases, Finding& finding) {
    const ProcessId id = failure.processes.front();
    const Process& process = trace.processes[id];
    const auto is_recent = [&](const Mark& mark) {
        return mark.process == id && !mark.absent &&
               process.number_of(process.calls.size() - 1) - process.number_of(mark.index) <= threshold::outlook_calls;
    };
    const auto found = std::ranges::find_if(cases, [&](const Case& each) {
        return std::holds_alternative<NonFinite>(each.particulars) && std::ranges::any_of(each.marks, is_recent);
    });
    if (found == cases.end()) return;
    const std::string what = std::get<NonFinite>(found->particulars).nan ? "a NaN" : "an infinity";
    const std::string who = ranks_text(found->finding.suspects);
    finding.title += ", soon after " + what + " from " + who;
    finding.message += " Shortly before, " + who + " had passed " + what + " to " +
                       call_name(trace, found->finding.call) + ", which may be the cause.";
    finding.help = "start with the warning about the value that " + who + " passed in.";
}

void tell_of_values(const Trace& trace, const Drift& drift, Finding& finding) {
    const bool one = drift.parameters.size() == 1;
    const std::string who = ranks_text(finding.suspects);
    const std::string between = drift.has_reference ? "between " + who + " and the others" : "among " + who;
    finding.message = parameters_text(drift.parameters) + (one ? " differs " : " differ ") + between +
                      moment_of(trace, drift.seen_at) + ".";
    if (!drift.equal_at) {
        finding.help =
            "change parameters on all ranks alike; look for a checkpoint that is loaded, or weights that are set, on "
            "some ranks only after the model was wrapped.";
        return;
    }
    finding.message += (one ? " It was" : " They were") + std::string{" still equal before the update"} +
                       moment_of(trace, drift.equal_at) + ".";
    if (!drift.unchanged) return;
    finding.message += " On " + who + (one ? " it has" : " they have") +
                       " not changed since, so that update was probably skipped there.";
    finding.help = "call the optimizer's step on all ranks or on none; agree on a skip with an all_reduce of a flag.";
}

}  // namespace lockstep
