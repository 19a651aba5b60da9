#include "viewer/state/landmarks.hpp"

#include <algorithm>
#include <map>

#include "model/hash.hpp"
#include "model/path.hpp"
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

    struct Symbols {
        Symbol call = unrepeatable;
        Symbol place = unrepeatable;
    };

    Symbols of(CallRef call) {
        const Process& process = trace_.processes[call.process];
        known_[call.process].resize(process.contexts.size());
        Symbols& symbols = known_[call.process][process.calls.context(call.index)];
        if (symbols.call != unrepeatable) return symbols;
        const CallContext& context = process.context_of(call.index);
        const Fingerprint& arguments = trace_.fingerprint(call);
        const uint64_t name = hash_of(context.label, arguments.subject ? hash_text(arguments.subject->module) : 0);
        const uint64_t own = hash_of(name, arguments.op, arguments.form, context.site, context.stack,
                                     context.comm == no_id ? 0 : comms_[context.comm]);
        const uint64_t entry = arguments.subject ? 0 : entry_of(context);
        return symbols = {symbol_of(own), symbol_of(entry != 0 ? hash_of(name, entry) : own)};
    }

private:
    static Symbol symbol_of(uint64_t hash) { return static_cast<Symbol>(hash << 2) | 2; }

    // 0 for a call that the program made itself.
    uint64_t entry_of(const CallContext& context) {
        const auto [known, is_new] = entries_.try_emplace({context.site, context.stack});
        if (!is_new) return known->second;
        const Path path = path_of(trace_, context.site, context.stack);
        return known->second = path.entries.empty() ? 0 : hash_text(path.text());
    }

    const Trace& trace_;
    std::vector<uint64_t> comms_;
    std::map<std::pair<SiteId, StackId>, uint64_t> entries_;
    std::vector<std::vector<Symbols>> known_;  // by process and context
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
    std::vector<Symbol> calls, places;
    calls.reserve(columns);
    places.reserve(columns);
    for (uint32_t column = 0; column < columns; ++column) {
        const CallRef call = sheet.columns[column].call;
        // Columns go by different ranks, of which one may be a step behind.
        const std::optional<int64_t> step = run.trace.step(call);
        const std::optional<int64_t> so_far = steps.empty() ? std::nullopt : steps.back().step;
        const bool begins_step = step ? step > so_far : so_far.has_value();
        if (begins_step) steps.push_back({column, step});
        const SymbolMaker::Symbols symbols = maker.of(call);
        calls.push_back(symbols.call);
        places.push_back(symbols.place | (begins_step ? 1 : 0));
        const int64_t skipped = run.trace.processes[call.process].number_of(call.index) - call.index;
        if (skipped > (skips.empty() ? 0 : skips.back().calls)) skips.push_back({column, skipped});
    }
    keep_in_sight(run, sheet, places);
    loops = find_loops(calls, places);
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
