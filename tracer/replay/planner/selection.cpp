#include "replay/planner/selection.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "analysis/message_fields.hpp"
#include "model/error.hpp"
#include "replay/planner/grounds.hpp"

namespace lockstep::replay {
namespace {

// How far from a stray or skipped call to look for the call that it disturbs.
constexpr uint32_t most_following_columns = 64;

std::optional<int64_t> whole_number(std::string_view text) {
    int64_t value = 0;
    const auto [end, problem] = std::from_chars(text.begin(), text.end(), value);
    return problem == std::errc{} && end == text.end() && value >= 0 ? std::optional{value} : std::nullopt;
}

CommId find_comm(const Trace& trace, std::string_view name) {
    if (trace.comms.empty()) throw Error{"the trace holds no collective calls"};
    std::vector<CommId> matches;
    for (CommId id = 0; id < trace.comms.size(); ++id) {
        const Comm& comm = trace.comms[id];
        const bool is_world = comm.parent == no_id && comm.size() == trace.rank_count();
        if (name.empty() || name == "world" ? is_world : comm.name == name) matches.push_back(id);
    }
    if (matches.size() > 1 && !name.empty() && name != "world" &&
        trace.comms[matches[0]].world == trace.comms[matches[1]].world) {
        throw Error{fmt::format("{} communicators are named '{}'; give the id of one, such as {} or {}", matches.size(),
                                name, trace.comms[matches[0]].number, trace.comms[matches[1]].number)};
    }
    if (!matches.empty()) return matches[0];
    if (name.empty()) return 0;
    const auto numbered = std::ranges::find(trace.comms, whole_number(name).value_or(-1), &Comm::number);
    if (numbered != trace.comms.end()) return static_cast<CommId>(numbered - trace.comms.begin());
    throw Error{fmt::format("the trace has no communicator '{}'; the view `comms` lists their names and ids", name)};
}

// The call that the first member with one has in a column.
CallRef any_call(const Trace& trace, const Analysis& analysis, CommId comm, uint32_t column) {
    for (uint32_t member = 0; member < trace.comms[comm].members.size(); ++member) {
        if (const CallRef call = analysis.alignments[comm].call_at(trace, member, column)) return call;
    }
    return {};
}

bool everyone_calls(const Trace& trace, const Analysis& analysis, CommId comm, uint32_t column) {
    const std::vector<Member>& members = trace.comms[comm].members;
    for (uint32_t member = 0; member < members.size(); ++member) {
        if (members[member].process != no_id && !analysis.alignments[comm].call_at(trace, member, column)) return false;
    }
    return true;
}

CallIndex last_loss(const Process& process) { return process.losses.empty() ? 0 : process.losses.back(); }

// The first column from which no member has lost a call. Earlier ones may lack a call or its completion, and would
// hang.
uint32_t first_unbroken_column(const Trace& trace, const Analysis& analysis, CommId comm) {
    const Alignment& alignment = analysis.alignments[comm];
    uint32_t first = 0;
    for (const Member& member : trace.comms[comm].members) {
        if (member.process == no_id || trace.processes[member.process].losses.empty()) continue;
        const std::span<const CallIndex> calls = member.calls.calls();
        const auto call = std::ranges::lower_bound(calls, last_loss(trace.processes[member.process]));
        first = std::max(first, call == calls.end() ? no_id : alignment.column_of(trace, {member.process, *call}));
    }
    return std::min(first, alignment.columns());
}

// A message that nobody expects waits in the library until the next call of its kind takes it for its own.
ColumnRange until_next_of_its_kind(const Trace& trace, const Analysis& analysis, ColumnRange fault) {
    const CallRef first = any_call(trace, analysis, fault.comm, fault.first);
    if (!first) return fault;
    const uint32_t end = std::min(analysis.alignments[fault.comm].columns(), fault.first + most_following_columns);
    uint32_t first_complete = no_id;
    for (uint32_t column = fault.first + 1; column < end; ++column) {
        if (!everyone_calls(trace, analysis, fault.comm, column)) continue;
        first_complete = std::min(first_complete, column);
        const CallRef call = any_call(trace, analysis, fault.comm, column);
        if (call && trace.fingerprint(call).op == trace.fingerprint(first).op) return {fault.comm, fault.first, column};
    }
    return {fault.comm, fault.first, first_complete == no_id ? end - 1 : first_complete};
}

void add_calls_of(const Finding& finding, const Trace& trace, const Analysis& analysis, Scope& scope) {
    const auto add_call = [&](CallRef call) {
        if (!call) return;
        if (const ColumnRange column = column_of(trace, analysis, call); column.comm != no_id) {
            scope.ranges.push_back(column);
        }
    };
    if (finding.comm != no_id && finding.column != no_id) {
        const ColumnRange own{finding.comm, finding.column, finding.column};
        const bool shifts = finding.kind == Kind::extra_call || finding.kind == Kind::missing_rank;
        scope.ranges.push_back(shifts ? until_next_of_its_kind(trace, analysis, own) : own);
        if (finding.kind == Kind::site_mismatch && own.last + 1 < analysis.alignments[own.comm].columns()) {
            ++scope.ranges.back().last;
        }
    }
    add_call(finding.call);
    for (const RankGroup& group : finding.groups) add_call(group.call);
}

bool is_outside(const Trace& trace, CallRef call) {
    const CallContext& context = trace.context(call);
    return context.comm == no_id && context.nesting != Nesting::part &&
           info(trace.fingerprint(call).op).family == Family::data;
}

// Adds the members' first call from the site where a rank outside the communicator made its call.
void add_call_of_members(CommId comm, SiteId site, const Trace& trace, const Analysis& analysis, Scope& scope) {
    for (uint32_t column = 0; column < analysis.alignments[comm].columns(); ++column) {
        const CallRef call = any_call(trace, analysis, comm, column);
        if (call && trace.context(call).site == site) return scope.ranges.push_back({comm, column, column});
    }
}

// Adds each suspect's call from outside the communicator. The finding names one, and the others have the same site.
void add_outsiders_of(const Finding& finding, const Trace& trace, const Analysis& analysis, Scope& scope) {
    CallRef example = finding.call;
    for (const RankGroup& group : finding.groups) {
        if (group.call && is_outside(trace, group.call)) example = group.call;
    }
    if (!example || !is_outside(trace, example)) return;
    if (scope.ranges.empty() && finding.comm != no_id) {
        add_call_of_members(finding.comm, trace.context(example).site, trace, analysis, scope);
    }
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const Process& process = trace.processes[id];
        if (process.world != finding.world || std::ranges::count(finding.suspects, process.rank) == 0) continue;
        for (CallRef call{id, id == example.process ? example.index : 0}; call.index < process.calls.size();
             ++call.index) {
            if (is_outside(trace, call) && trace.context(call).site == trace.context(example).site) {
                scope.outsiders.push_back(call);
                break;
            }
        }
    }
}

// The finding names only some of a long cycle.
void add_cycle(const Trace& trace, const Analysis& analysis, Scope& scope) {
    if (analysis.pairs) scope.cycle = cycle_with_messages(trace, *analysis.pairs);
    for (const Hold& hold : scope.cycle) {
        if (hold.call) scope.ranges.push_back(column_of(trace, analysis, hold.call));
    }
    std::erase_if(scope.ranges, [](const ColumnRange& range) { return range.comm == no_id; });
}

const Finding& find_finding(const Analysis& analysis, int32_t id) {
    const auto found = std::ranges::find(analysis.findings, id, &Finding::id);
    if (found != analysis.findings.end()) return *found;
    throw Error{fmt::format("there is no finding {}; `lockstep check --all` lists the {} of this trace", id,
                            analysis.findings.size())};
}

// Prefers the first error, and falls back on a warning about a call or a message.
const Finding& first_fault(const Analysis& analysis) {
    for (const Finding& finding : analysis.findings) {
        const bool about_a_call = names_message(finding) || (finding.call && finding.kind != Kind::comm_leak &&
                                                             finding.kind != Kind::coverage_gap);
        if (finding.severity == Severity::error || (finding.severity == Severity::warning && about_a_call)) {
            return finding;
        }
    }
    throw Error{"the trace has no error to replay; choose calls with --all, or with --comm and --seq"};
}

Scope scope_of_finding(const Trace& trace, const Analysis& analysis, const Finding& finding) {
    Scope scope{.world = finding.world,
                .title = fmt::format("finding {}, {}", finding.id, finding.title),
                .finding = &finding,
                .findings = {&finding}};
    add_calls_of(finding, trace, analysis, scope);
    add_outsiders_of(finding, trace, analysis, scope);
    if (finding.kind == Kind::possible_deadlock && names_message(finding)) add_cycle(trace, analysis, scope);
    scope.focus = scope.ranges;
    if (finding.comm != no_id && finding.column != no_id) {
        scope.focus = {{finding.comm, finding.column, finding.column}};
    }
    if (finding.follows == 0) return scope;

    const Finding& cause = find_finding(analysis, finding.follows);
    if (cause.world != finding.world) return scope;
    add_calls_of(cause, trace, analysis, scope);
    scope.findings.insert(scope.findings.begin(), &cause);
    if (cause.comm == finding.comm && cause.column < finding.column && finding.column != no_id) {
        scope.ranges.push_back({cause.comm, cause.column, finding.column});
    }
    return scope;
}

Scope scope_of_run(const Trace& trace, const Analysis& analysis) {
    Scope scope{.title = "the whole run"};
    if (analysis.count(Severity::error) > 0) {
        scope.world = first_fault(analysis).world;
    } else if (!trace.comms.empty()) {
        scope.world = trace.comms[0].world;
    }
    for (const Finding& finding : analysis.findings) {
        if (finding.world == scope.world) scope.findings.push_back(&finding);
    }
    for (CommId comm = 0; comm < trace.comms.size(); ++comm) {
        const uint32_t columns = analysis.alignments[comm].columns();
        const uint32_t first = first_unbroken_column(trace, analysis, comm);
        if (trace.comms[comm].world != scope.world) continue;
        if (first > 0) scope.title = "the run since its last missing call";
        if (first < columns) scope.ranges.push_back({comm, first, columns - 1});
    }
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        if (trace.processes[id].world != scope.world) continue;
        for (CallRef call{id, last_loss(trace.processes[id])}; call.index < trace.processes[id].calls.size();
             ++call.index) {
            if (is_outside(trace, call)) scope.outsiders.push_back(call);
        }
    }
    return scope;
}

Scope scope_of_ranges(const Trace& trace, const Analysis& analysis, const std::vector<ColumnRange>& ranges) {
    Scope scope{.ranges = ranges};
    for (const ColumnRange& range : ranges) {
        if (range.comm >= trace.comms.size() || range.first > range.last ||
            range.last >= analysis.alignments[range.comm].columns()) {
            throw Error{"the selected calls are not in the trace"};
        }
        if (trace.comms[range.comm].world != trace.comms[ranges[0].comm].world) {
            throw Error{"the selected calls belong to different launches; replay one launch at a time"};
        }
        if (range.first == range.last) scope.focus.push_back(range);
    }
    const ColumnRange& range = ranges[0];
    const Alignment& alignment = analysis.alignments[range.comm];
    const CallRef call = any_call(trace, analysis, range.comm, range.first);
    const int64_t first = alignment.seq_of(trace, range.first);
    scope.world = trace.comms[range.comm].world;
    scope.title =
        range.first == range.last && call
            ? fmt::format("{} #{}", display_name(trace.fingerprint(call).op, trace.fingerprint(call).form), first)
            : fmt::format("calls #{} to #{}", first, alignment.seq_of(trace, range.last));
    scope.title += " on " + trace.comms[range.comm].name + (ranges.size() > 1 ? ", and others" : "");
    return scope;
}

}  // namespace

ColumnRange column_of(const Trace& trace, const Analysis& analysis, CallRef call) {
    if (const CallRef whole = trace.parent(call)) call = whole;
    const CommId comm = trace.context(call).comm;
    const uint32_t column = comm == no_id ? no_id : analysis.alignments[comm].column_of(trace, call);
    return column == no_id ? ColumnRange{} : ColumnRange{comm, column, column};
}

ColumnRange find_range(const Trace& trace, const Analysis& analysis, std::string_view comm, std::string_view seqs) {
    const size_t dash = seqs.find('-');
    const auto first = seqs.empty() ? 0 : whole_number(seqs.substr(0, dash));
    const auto last = seqs.empty()                     ? INT64_MAX
                      : dash == std::string_view::npos ? first
                                                       : whole_number(seqs.substr(dash + 1));
    if (!first || !last || *first > *last) {
        throw Error{fmt::format("'{}' is neither a sequence number nor a range such as 30-40", seqs)};
    }
    ColumnRange range{find_comm(trace, comm), no_id, 0};
    const Alignment& alignment = analysis.alignments[range.comm];
    const uint32_t unbroken = first_unbroken_column(trace, analysis, range.comm);
    for (uint32_t column = seqs.empty() && unbroken < alignment.columns() ? unbroken : 0; column < alignment.columns();
         ++column) {
        const int64_t seq = alignment.seq_of(trace, column);
        if (seq < *first || seq > *last) continue;
        range.first = std::min(range.first, column);
        range.last = column;
    }
    if (range.first != no_id) return range;
    const std::string& name = trace.comms[range.comm].name;
    if (alignment.columns() == 0) throw Error{fmt::format("the trace has no calls on {}", name)};
    throw Error{fmt::format("there is no call #{} on {}; its calls are #{} to #{}", seqs, name,
                            alignment.seq_of(trace, 0), alignment.seq_of(trace, alignment.columns() - 1))};
}

Scope select_calls(const Trace& trace, const Analysis& analysis, const Request& request) {
    const Selection& selection = request.selection;
    if (selection.all) return scope_of_run(trace, analysis);
    if (!selection.ranges.empty()) return scope_of_ranges(trace, analysis, selection.ranges);
    const Finding& finding = selection.finding != 0 ? find_finding(analysis, selection.finding) : first_fault(analysis);
    if (finding.kind == Kind::rank_failed || finding.kind == Kind::stalled_rank) {
        throw Error{
            fmt::format("finding {} lies in the program's own code, which replay does not run; `lockstep stacks` shows "
                        "where, and --all replays the calls before it. {}",
                        finding.id, pointer_to_program(trace, finding, request))};
    }
    return scope_of_finding(trace, analysis, finding);
}

}  // namespace lockstep::replay
