#include "model/repairs.hpp"

#include <algorithm>

#include "analysis/checks/checks.hpp"
#include "model/hash.hpp"

namespace lockstep {
namespace {

bool is_shorter_than_another(const Evidence& evidence, CallRef call) {
    const Trace& trace = evidence.trace;
    const auto bytes_of = [&](CallRef each) {
        const Buffer* const buffer = each ? trace.fingerprint(each).primary() : nullptr;
        return buffer ? buffer->bytes().value_or(0) : 0;
    };
    const CommId comm = trace.context(call).comm;
    const uint32_t column = comm == no_id ? no_id : evidence.analysis.alignments[comm].column_of(trace, call);
    if (column == no_id) return false;
    const int64_t own = bytes_of(call);
    return std::ranges::any_of(evidence.analysis.alignments[comm].calls_at(trace, column),
                               [&](CallRef other) { return bytes_of(other) > own; });
}

// Ranks only learn inside the call whether their lengths differ, so every reduction goes through the padding.
std::string_view repair_that_mattered(const Evidence& evidence, CallRef call) {
    const Fingerprint& arguments = evidence.trace.fingerprint(call);
    const bool was_padded = pads_short_buffers(arguments) && is_shorter_than_another(evidence, call);
    return was_padded ? arguments.repair : repair_besides_padding(arguments);
}

}  // namespace

void check_repairs(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    if (std::ranges::all_of(trace.fingerprints, [](const Fingerprint& call) { return call.repair.empty(); })) return;
    Gathering repairs{book};
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        for (CallRef call{id, 0}; call.index < trace.processes[id].calls.size(); ++call.index) {
            if (trace.context(call).nesting == Nesting::part) continue;
            const std::string_view repair = repair_that_mattered(evidence, call);
            if (repair.empty()) continue;
            if (Case* const found = repairs.add({Kind::repaired}, call, hash_text(repair)))
                found->particulars = Repair{std::string{repair}};
        }
    }
    repairs.close();
}

}  // namespace lockstep
