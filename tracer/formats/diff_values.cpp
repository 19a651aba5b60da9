#include <fmt/core.h>

#include "formats/diff.hpp"

namespace lockstep {
namespace {

void note_non_finite(const NamedTrace& run, CallRef call, std::vector<std::string>& notes) {
    const Payload& payload = *payload_in(run.trace, call);
    const ArrayLayout layout = array_layout(run.trace, call, DataRole::input);
    if (const std::optional<BadElements> found = noted_non_finite(payload, layout)) {
        notes.push_back(fmt::format("In {}, {} is {}{}.", run.name, element_name(layout, found->first),
                                    payload.input_has_nan ? "a NaN" : "an infinity",
                                    found->count > 1 ? fmt::format(", and {} are not finite", found->count) : ""));
    }
}

}  // namespace

void compare_values(const NamedTrace& a, const NamedTrace& b, RunDifference& difference) {
    if (!difference.first || difference.first->fields.empty()) return;
    CallDifference& first = *difference.first;
    if (!first.fields[0].field.ends_with("_checksum")) return;
    const DataRole role = first.fields[0].field == "input_checksum" ? DataRole::input : DataRole::result;
    const std::optional<RecordedArray> in_a = recorded_array(a.trace, first.a, role, a.read_data);
    const std::optional<RecordedArray> in_b = in_a ? recorded_array(b.trace, first.b, role, b.read_data) : std::nullopt;
    if (!in_a || !in_b) {
        if (role == DataRole::input) note_non_finite(a, first.a, difference.notes);
        if (role == DataRole::input) note_non_finite(b, first.b, difference.notes);
        difference.notes.emplace_back("To see which elements differ, record both runs with --payload full.");
        return;
    }
    const ArrayValues values = in_a->values();
    const std::optional<BadElements> found = find_differences(values, in_b->packed);
    if (!found) return;
    const auto [dtype, offset] = in_a->layout.element(found->first);
    first.values = {.role = role,
                    .shape = in_a->layout.shape(),
                    .where = bad_values(first.rank, in_a->layout, *found),
                    .a = values.text(found->first),
                    .b = element_text(dtype, &in_b->packed[offset]),
                    .text = difference_text(values, in_b->packed)};
}

}  // namespace lockstep
