#include <algorithm>
#include <map>

#include "analysis/call_fields.hpp"
#include "analysis/checks/checks.hpp"
#include "analysis/thresholds.hpp"
#include "model/text.hpp"
#include "rules/own_arguments.hpp"

namespace lockstep {
namespace {

bool same_place(const Evidence& evidence, const std::vector<CallRef>& calls) {
    uint64_t place = 0;
    for (const CallRef call : calls) {
        if (!call) continue;
        const uint64_t own = evidence.likenesses.of(call).place;
        if (own == 0 || (place != 0 && own != place)) return false;
        place = own;
    }
    return true;
}

// A rank that hangs at once leaves no later calls to line up, but earlier rounds of a loop still give a hint.
std::string hint_from_history(const Evidence& evidence, const Comm& comm, const std::vector<CallRef>& calls) {
    const uint32_t furthest_back = threshold::history_columns(comm.size());
    const auto place_at = [&](const Member& member, uint32_t position) {
        return evidence.likenesses.of({member.process, member.calls.calls()[position]}).place;
    };
    const CallRef first = *std::ranges::find_if(calls, [](CallRef call) { return static_cast<bool>(call); });
    const Member& member = comm.members[evidence.trace.context(first).member];
    const uint32_t now = member.calls.position_of_call(first.index).value_or(0);
    for (uint32_t then = now; then-- > 1 && now - then < furthest_back;) {
        if (place_at(member, then - 1) != place_at(member, now - 1) || place_at(member, then) == 0) continue;
        const CallRef usual{member.process, member.calls.calls()[then]};
        std::vector<int32_t> others;
        int64_t present = 0;
        for (const CallRef call : calls) {
            present += call ? 1 : 0;
            if (call && evidence.likenesses.of(call).place != place_at(member, then))
                others.push_back(evidence.trace.rank(call));
        }
        if (others.empty() || std::ssize(others) == present) return "";
        std::ranges::sort(others);
        return "The last time round, " + call_fields(evidence.trace, usual)[Field::operation] +
               at_site(evidence.trace, evidence.trace.context(usual).site) + " came here, so " + ranks_text(others) +
               " probably skipped it, put it off or made an extra call.";
    }
    return "";
}

// One rank may make as single calls what another makes as the parts of a composite: a C rank among Python ranks.
bool parts_match_single_calls(const Evidence& evidence, const Comm& comm, const std::vector<CallRef>& calls) {
    std::vector<CallRef> flat = calls;
    for (size_t member = 0; member < calls.size(); ++member) {
        if (!calls[member] || evidence.trace.context(calls[member]).nesting != Nesting::composite) continue;
        const Lane& parts = comm.members[member].parts;
        const std::optional<uint32_t> position = parts.position_of_seq(evidence.trace.seq(calls[member]));
        if (!position) return false;
        flat[member].index = parts.calls()[*position];
    }
    const bool all_finished = std::ranges::all_of(comm.members, [&](const Member& member) {
        return member.process != no_id && finalizing(evidence.trace, member.process) && !member.calls.empty();
    });
    if (flat == calls || !all_finished || Judge{evidence.trace, comm}.verdict(flat)) return false;
    const auto numbered = [](const Member& member) {
        const int64_t last_part = member.parts.empty() ? no_seq : member.parts.seq_at(member.parts.size() - 1);
        return std::max(last_part, member.calls.seq_at(member.calls.size() - 1));
    };
    return std::ranges::all_of(
        comm.members, [&](const Member& member) { return numbered(member) == numbered(comm.members.front()); });
}

// The call that a suspect made in this one's place, if the others then made the two the other way round.
CallRef swapped_with(const Evidence& evidence, CommId id, uint32_t column, const std::vector<CallRef>& calls,
                     int32_t suspect) {
    constexpr uint32_t furthest = 8;
    const auto alike = [&](CallRef one, CallRef other) {
        return one && other && evidence.likenesses.of(one).gist == evidence.likenesses.of(other).gist &&
               evidence.likenesses.of(one).place == evidence.likenesses.of(other).place;
    };
    const auto other = std::ranges::find_if(calls, [&](CallRef call) {
        return call && evidence.likenesses.of(call).place != evidence.likenesses.of(calls[suspect]).place;
    });
    const Alignment& alignment = evidence.analysis.alignments[id];
    for (uint32_t later = column + 1; other != calls.end() && later <= column + furthest; ++later) {
        const CallRef put_off = alignment.call_at(evidence.trace, suspect, later);
        if (alike(put_off, *other) &&
            alike(calls[suspect], alignment.call_at(evidence.trace, other - calls.begin(), later)))
            return put_off;
    }
    return {};
}

void open_faults(const Evidence& evidence, Casebook& book, CommId id, const FaultyColumn& faulty) {
    const Comm& comm = evidence.trace.comms[id];
    const std::vector<CallRef> calls = evidence.analysis.alignments[id].calls_at(evidence.trace, faulty.column);
    for (const Fault& fault : *faulty.verdict) {
        if (fault.kind == Kind::op_mismatch && parts_match_single_calls(evidence, comm, calls)) continue;
        const int32_t member = fault.suspects.front();
        const CallRef call = calls[member];
        const bool own = check_own_arguments(evidence.trace.fingerprint(call), seat_of(comm, member)).has_value();
        const bool between_places = !own && !same_place(evidence, calls);
        const bool is_error = fault.severity == Severity::error;
        const CallRef put_off =
            between_places && is_error ? swapped_with(evidence, id, faulty.column, calls, member) : CallRef{};
        const Kind kind = put_off ? Kind::op_mismatch : fault.kind;
        Case* const found = book.open(kind, fault.severity, call, world_ranks(comm, fault.suspects));
        if (!found) continue;
        Finding& finding = found->finding;
        finding.message = fault.message;
        if (kind == Kind::op_mismatch && had_trouble(evidence, comm, fault.suspects))
            found->fallout = Fallout::on_its_ranks;
        found->in_doubt = between_places;
        if (kind == Kind::op_mismatch)
            finding.title = "operation mismatch at #" + std::to_string(finding.seq) + " on " + comm.name;
        add_column(evidence, *found, fault.suspects);
        if (put_off) {
            finding.message += " Two calls are swapped: rank " + std::to_string(evidence.trace.rank(call)) +
                               " made the other as " + call_name_and_site(evidence.trace, put_off) + ".";
            return;
        }
        const std::string hint = between_places && is_error ? hint_from_history(evidence, comm, calls) : "";
        if (!hint.empty()) finding.notes.push_back(hint);
        for (const int32_t suspect : fault.suspects) {
            const CallError* const error = evidence.error(calls[suspect]);
            if (!error || error->text.empty()) continue;
            finding.notes.push_back(sentence("rank " + std::to_string(evidence.trace.rank(calls[suspect])) +
                                             " was told: " + error->text.substr(0, error->text.find('\n'))));
            break;
        }
    }
}

// A file that will not open is no fault of the program's, and neither is a peer's death.
bool blames_arguments(const Evidence& evidence, CallRef call, const CallError& error) {
    const Fingerprint& arguments = evidence.trace.fingerprint(call);
    const CallContext& context = evidence.trace.context(call);
    if (context.comm == no_id || context.nesting == Nesting::part) return false;
    if (arguments.op == Op::file_open || evidence.trace.comms[context.comm].kind == CommKind::file) return false;
    return error.error_class != ErrorClass::other || arguments.api == Api::corrected;
}

}  // namespace

void check_arguments(const Evidence& evidence, Casebook& book) {
    for (CommId comm = 0; comm < evidence.matchings.size(); ++comm) {
        for (const FaultyColumn& faulty : evidence.matchings[comm].faulty) open_faults(evidence, book, comm, faulty);
    }
}

void check_library_errors(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    std::map<std::pair<CommId, uint32_t>, std::vector<CallRef>> by_column;
    for (ProcessId process = 0; process < trace.processes.size(); ++process) {
        for (const auto& [index, detail] : trace.processes[process].details) {
            const CallRef call{process, index};
            if (!detail.error || !blames_arguments(evidence, call, *detail.error)) continue;
            const CommId comm = trace.context(call).comm;
            by_column[{comm, evidence.analysis.alignments[comm].column_of(trace, call)}].push_back(call);
        }
    }
    for (const auto& [column, calls] : by_column) {
        const auto [comm, place] = column;
        const std::vector<CallRef> met = evidence.analysis.alignments[comm].calls_at(trace, place);
        Judge judge{trace, trace.comms[comm]};
        if (has_error(judge.verdict(met))) continue;
        // Programs try what a back end may lack, and fall back on all ranks alike.
        if (trace.fingerprint(calls.front()).api == Api::torch && calls.size() == met.size()) continue;
        const CallError& error = *evidence.error(calls.front());
        std::vector<int32_t> members;
        for (const CallRef call : calls) members.push_back(static_cast<int32_t>(trace.context(call).member));
        std::ranges::sort(members);
        const std::vector<int32_t> ranks = world_ranks(trace.comms[comm], members);
        const Kind kind = error.error_class == ErrorClass::truncated ? Kind::count_mismatch : Kind::invalid_argument;
        // Libraries also report a truncation on some calls whose amounts agree. If that ended the rank, it died in the
        // call.
        const bool unfounded = kind == Kind::count_mismatch && std::ranges::count(met, CallRef{}) == 0 &&
                               !trace.fingerprint(calls.front()).object;
        if (unfounded && evidence.analysis.waits[calls.front().process].blocked && !trace.exit_ns(calls.front()))
            continue;
        Case* const found = book.open(kind, unfounded ? Severity::warning : Severity::error, calls.front(), ranks);
        if (!found) continue;
        found->fallout = Fallout::on_its_ranks;
        found->finding.message = sentence("the call failed on " + ranks_text(ranks) + (error.text.empty() ? "" : ": ") +
                                          error.text.substr(0, error.text.find('\n')));
        if (unfounded) found->finding.message += " The amounts agree on all ranks, so the library may be at fault.";
        add_column(evidence, *found, members);
    }
}

}  // namespace lockstep
