#include "viewer/state/landmarks.hpp"

#include <algorithm>

#include "model/hash.hpp"
#include "viewer/state/call_text.hpp"

namespace lockstep::viewer {
namespace {

// The repeats of a loop may differ in their amounts, and may each make a communicator of their own.
class SymbolMaker {
public:
    explicit SymbolMaker(const Trace& trace) : trace_{trace}, known_(trace.processes.size()) {
        for (CommId comm = 0; comm < trace.comms.size(); ++comm)
            comms_.push_back(hash_text(short_comm_name(trace, comm)));
    }

    Symbol of(CallRef call) {
        const Process& process = trace_.processes[call.process];
        known_[call.process].resize(process.contexts.size());
        Symbol& symbol = known_[call.process][process.calls.context(call.index)];
        if (symbol != unrepeatable) return symbol;
        const CallContext& context = process.context_of(call.index);
        const Fingerprint& arguments = trace_.fingerprint(call);
        const uint64_t hash = hash_of(arguments.op, arguments.form, context.site, context.stack, context.label,
                                      context.comm == no_id ? 0 : comms_[context.comm],
                                      arguments.subject ? hash_text(arguments.subject->module) : 0);
        return symbol = static_cast<Symbol>(hash << 2) | 2;
    }

private:
    const Trace& trace_;
    std::vector<uint64_t> comms_;
    std::vector<std::vector<Symbol>> known_;  // by process and context
};

// No block may hide a fault, a call that failed or holds a rank, or a seam.
void keep_in_sight(const Run& run, const Sheet& sheet, std::vector<Symbol>& symbols) {
    for (const uint32_t column : sheet.marked_columns) symbols[column] = unrepeatable;
    for (ProcessId id = 0; id < sheet.rows.size(); ++id) {
        const auto keep = [&](CallIndex call) {
            if (const uint32_t column = sheet.rows[id].column_from(call); column != no_id)
                symbols[column] = unrepeatable;
        };
        for (const Omission& omission : run.omissions[id]) keep(omission.next_call);
        for (const auto& [call, detail] : run.trace.processes[id].details) {
            if (detail.error) keep(call);
        }
        const Standing& standing = run.standing(id);
        if (const CallRef call = standing.blocked && standing.call ? run.shown_call(standing.call) : CallRef{})
            keep(call.index);
    }
}

}  // namespace

Landmarks::Landmarks(const Run& run, const Sheet& sheet) : columns{static_cast<uint32_t>(sheet.columns.size())} {
    SymbolMaker maker{run.trace};
    std::vector<Symbol> symbols;
    symbols.reserve(columns);
    for (uint32_t column = 0; column < columns; ++column) {
        const CallRef call = sheet.columns[column].call;
        // Columns go by different ranks, of which one may be a step behind.
        const std::optional<int64_t> step = run.trace.step(call);
        const std::optional<int64_t> so_far = steps.empty() ? std::nullopt : steps.back().step;
        const bool begins_step = step ? step > so_far : so_far.has_value();
        if (begins_step) steps.push_back({column, step});
        symbols.push_back(maker.of(call) | (begins_step ? 1 : 0));
        const int64_t skipped = run.trace.processes[call.process].number_of(call.index) - call.index;
        if (skipped > (skips.empty() ? 0 : skips.back().calls)) skips.push_back({column, skipped});
    }
    keep_in_sight(run, sheet, symbols);
    loops = find_loops(symbols);
}

std::optional<int64_t> Landmarks::step_at(uint32_t column) const {
    const auto next = std::ranges::upper_bound(steps, column, {}, &StepStart::column);
    return next == steps.begin() ? std::nullopt : std::prev(next)->step;
}

int64_t Landmarks::number_of(uint32_t column) const {
    const auto next = std::ranges::upper_bound(skips, column, {}, &Skip::column);
    return column + (next == skips.begin() ? 0 : std::prev(next)->calls);
}

}  // namespace lockstep::viewer
