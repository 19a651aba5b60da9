#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/matching/lanes.hpp"
#include "model/back_ends.hpp"
#include "model/error.hpp"
#include "model/hash.hpp"
#include "model/path.hpp"
#include "replay/planner/arguments.hpp"
#include "replay/planner/communicators.hpp"
#include "replay/planner/intercomms.hpp"
#include "replay/planner/messages.hpp"
#include "replay/planner/order.hpp"

namespace lockstep::replay {
namespace {

// A column of a communicator's alignment.
struct ColumnRef {
    CommId comm = no_id;
    uint32_t number = 0;
    auto operator<=>(const ColumnRef&) const = default;
};

// The parts of composites that match: each rank's n-th part on one communicator.
using PartKey = std::pair<CommId, uint32_t>;

// What holds for all collectives that come from one column.
struct Column {
    ColumnRef ref;
    bool focus = false;
    bool stray = false;
    uint32_t init = no_id;
};

std::vector<CallRef> parts_of(const Trace& trace, CallRef whole) {
    std::vector<CallRef> parts;
    const CallContext& composite = trace.context(whole);
    if (composite.nesting != Nesting::composite) return parts;
    for (CallRef call{whole.process, whole.index + 1}; call.index < trace.processes[call.process].calls.size();
         ++call.index) {
        const CallContext& context = trace.context(call);
        if (context.thread != composite.thread) continue;
        if (context.nesting != Nesting::part) break;
        if (context.comm != no_id) parts.push_back(call);
    }
    return parts;
}

// The corrected reductions move much of their data through shared memory or private messages, which no part shows.
bool hides_its_data(const Trace& trace, CallRef whole) {
    if (!whole) return false;
    const Fingerprint& call = trace.fingerprint(whole);
    if (call.api != Api::corrected || (call.op != Op::allreduce && call.op != Op::reduce)) return false;
    const auto bytes_of = [](const Fingerprint& each) {
        return each.primary() ? each.primary()->bytes().value_or(0) : 0;
    };
    int64_t shown_bytes = 0;
    for (const CallRef part : parts_of(trace, whole)) shown_bytes += bytes_of(trace.fingerprint(part));
    return shown_bytes < bytes_of(call);
}

class Extractor {
public:
    Extractor(const Trace& trace, const Analysis& analysis, const Scope& scope, const Request& request)
        : trace_{trace}, analysis_{analysis}, scope_{scope}, request_{request}, comms_{trace, scope.world, draft_} {
        for (const Finding& finding : analysis.findings) {
            if (finding.world != scope.world) continue;
            if (finding.severity == Severity::error) faulty_columns_.insert({finding.comm, finding.column});
            if (finding.kind == Kind::extra_call) stray_columns_.insert({finding.comm, finding.column});
        }
        // Intercomm_create is replayed only with the whole run, which is sure to hold both groups' calls. Otherwise the
        // intercommunicator is made before the first call.
        if (request.selection.all) intercomms_ = pair_intercomm_creations(trace, analysis);
        name_paths();
    }

    Draft extract() && {
        for (const ColumnRange& range : scope_.ranges) {
            for (uint32_t column = range.first; column <= range.last; ++column) add_column({range.comm, column});
        }
        for (const CallRef call : scope_.outsiders) add_outsider(call);
        add_messages({trace_, analysis_, scope_, request_, paths_}, comms_, draft_);
        if (draft_.plan.collectives.empty()) {
            throw Error{fmt::format("there is no call that can be replayed in {}{}", scope_.title,
                                    left_out_.empty() ? "" : ", only " + left_out_text())};
        }
        write_scripts(draft_, trace_, scope_);
        describe();
        return std::move(draft_);
    }

private:
    // Returns the first collective that the column gave, or no_id.
    uint32_t add_column(ColumnRef ref) {
        const auto [entry, is_new] = columns_.try_emplace(ref, no_id);
        if (!is_new) return entry->second;
        const Comm& comm = trace_.comms[ref.comm];
        Column column{.ref = ref, .focus = is_focus(ref), .stray = is_stray(ref)};
        if (comm.kind == CommKind::persistent_request) column.init = add_init_of(comm);
        if (!comm.matchable || (comm.kind == CommKind::persistent_request && column.init == no_id)) {
            ++left_out_["calls on communicators or requests whose origin is not in this launch"];
            return no_id;
        }

        // A composite is replayed as its parts, which match by their communicator and their order there.
        std::map<PartKey, std::vector<CallRef>> matched;
        const std::vector<CallRef> wholes = analysis_.alignments[ref.comm].calls_at(trace_, ref.number);
        const bool any_refused = std::ranges::any_of(
            wholes, [&](CallRef whole) { return whole && trace_.fingerprint(whole).refusal != Refusal::none; });
        const bool parts_lack_data =
            std::ranges::any_of(wholes, [&](CallRef whole) { return hides_its_data(trace_, whole); });
        for (const CallRef whole : wholes) {
            if (!whole || trace_.fingerprint(whole).op == Op::finalize || is_retried(trace_, whole)) continue;
            std::vector<CallRef> parts = parts_of(trace_, whole);
            if (parts.empty() || parts_lack_data || stays_whole(whole, ref, any_refused)) parts = {whole};
            std::map<CommId, uint32_t> counts;
            for (const CallRef part : parts) {
                const CallContext& context = trace_.context(part);
                std::vector<CallRef>& calls = matched[{context.comm, counts[context.comm]++}];
                calls.resize(trace_.comms[context.comm].members.size());
                calls[context.member] = part;
            }
        }
        const size_t first = draft_.plan.collectives.size();
        for (const auto& [key, calls] : matched) add_collective(column, key.first, calls);
        return entry->second = first < draft_.plan.collectives.size() ? static_cast<uint32_t>(first) : no_id;
    }

    bool stays_whole(CallRef whole, ColumnRef ref, bool any_refused) const {
        const Fingerprint& call = trace_.fingerprint(whole);
        // mpi4py reduces objects mostly with point-to-point calls, so the recorded parts are not the whole operation.
        if (call.object && info(call.op).reduces()) return true;
        if (!faulty_columns_.contains(ref)) return false;
        // A corrected collective that refused its arguments moved no data: its parts only compared the ranks'
        // arguments.
        if (call.api == Api::corrected)
            return call.op == Op::allreduce || call.op == Op::reduce || call.op == Op::bcast;
        // A refused call has no parts that could match the others'.
        return any_refused;
    }

    uint32_t add_init_of(const Comm& request) {
        if (request.parent == no_id || trace_.comms[request.parent].kind == CommKind::persistent_request) return no_id;
        for (const Member& member : trace_.comms[request.parent].members) {
            const std::optional<uint32_t> position = member.calls.position_of_seq(request.parent_seq);
            if (!position) continue;
            const CallRef call{member.process, member.calls.calls()[*position]};
            const ColumnRange column = column_of(trace_, analysis_, call);
            if (trace_.fingerprint(call).form != Form::persistent_init || column.comm == no_id) continue;
            return request.size() == trace_.comms[request.parent].size() ? add_column({column.comm, column.first})
                                                                         : no_id;
        }
        return no_id;
    }

    bool is_focus(ColumnRef ref) const {
        return std::ranges::any_of(scope_.focus, [&](ColumnRange range) {
            return ColumnRef{range.comm, range.first} == ref;
        });
    }

    // Whether a few ranks make this call and should not. Of several in a row, a finding names only the first.
    bool is_stray(ColumnRef ref) {
        const auto [comm, column] = ref;
        const Alignment& alignment = analysis_.alignments[comm];
        int32_t callers = 0;
        int32_t passers_by = 0;
        bool continues = column > 0 && stray_columns_.contains({comm, column - 1});
        for (uint32_t member = 0; member < trace_.comms[comm].members.size(); ++member) {
            const std::vector<Alignment::Segment>& row = alignment.row(member);
            const CallRef call = alignment.call_at(trace_, member, column);
            callers += call ? 1 : 0;
            passers_by += !call && !row.empty() && row.front().column < column && row.back().column > column ? 1 : 0;
            continues = continues && bool{call} == bool{alignment.call_at(trace_, member, column - 1)};
        }
        if (continues || (passers_by > callers && trace_.source.empty())) stray_columns_.insert(ref);
        return stray_columns_.contains(ref);
    }

    // Whether a member's call is absent because it was not recorded, and not because the member left it out.
    bool is_unrecorded(ColumnRef ref, uint32_t member) const {
        const Member& who = trace_.comms[ref.comm].members[member];
        if (who.process == no_id) return true;
        const std::vector<Alignment::Segment>& row = analysis_.alignments[ref.comm].row(member);
        if (!row.empty() && ref.number < row.front().column && who.calls.seq_at(0) > 0) return true;
        // Imported logs omit some calls, so a gap in the middle of one proves nothing.
        if (trace_.processes[who.process].imported && !row.empty() && ref.number < row.back().column) return true;
        return faulty_columns_.empty() && scope_.finding == nullptr;
    }

    void add_collective(const Column& column, CommId comm, const std::vector<CallRef>& calls) {
        const CallRef example = *std::ranges::find_if(calls, [](CallRef call) { return bool{call}; });
        const Op op = trace_.fingerprint(example).op;
        const bool alike =
            std::ranges::all_of(calls, [&](CallRef call) { return !call || trace_.fingerprint(call).op == op; });
        const auto intercomm =
            op == Op::intercomm_create ? intercomms_.find({comm, trace_.seq(example)}) : intercomms_.end();
        if (alike && !is_replayable(op) && intercomm == intercomms_.end() && !faulty_columns_.contains(column.ref)) {
            ++left_out_[std::string{info(op).name}];
            return;
        }
        Collective collective{.comm = comms_.copy_of(comm),
                              .seq = analysis_.alignments[column.ref.comm].seq_of(trace_, column.ref.number),
                              .init = column.init,
                              .stray = column.stray,
                              .focus = column.focus};
        for (uint32_t member = 0; member < calls.size(); ++member) {
            Call call{.rank = draft_.plan.comms[collective.comm].ranks[member]};
            if (intercomm != intercomms_.end()) {
                call.origin = calls[member];
                call.passed = draft_.intern({.op = op});
                call.made = comms_.copy_of(intercomm->second);
            } else if (calls[member]) {
                copy_call(calls[member], collective.comm, member, call);
            } else {
                call.unrecorded =
                    !column.stray && (comm == column.ref.comm ? is_unrecorded(column.ref, member)
                                                              : trace_.comms[comm].members[member].process == no_id);
            }
            collective.calls.push_back(call);
        }
        if (!back_end_of(trace_.fingerprint(example)).has_mpi_arguments) use_one_spelling(collective);
        if (is_in_cycle(calls)) add_barrier_before(collective);
        draft_.plan.collectives.push_back(std::move(collective));
    }

    bool is_in_cycle(const std::vector<CallRef>& calls) const {
        return std::ranges::any_of(
            scope_.cycle, [&](const Hold& hold) { return hold.call && std::ranges::count(calls, hold.call) > 0; });
    }

    void add_barrier_before(const Collective& collective) {
        Collective barrier{.comm = collective.comm, .calls = collective.calls, .focus = true};
        for (Call& call : barrier.calls) {
            call = {.rank = call.rank,
                    .passed = call.happens() ? draft_.intern({.op = Op::barrier}) : no_id,
                    .site = call.site,
                    .origin = call.origin};
        }
        draft_.note("A Barrier makes " + draft_.plan.name_of(collective) + " wait for all ranks, as it may.");
        draft_.plan.collectives.push_back(std::move(barrier));
    }

    // A line names its calls, unless it is reached along several paths.
    void name_paths() {
        std::map<SiteId, std::set<std::string>> paths_by_site;
        const auto add = [&](SiteId site, StackId stack) {
            if (site == no_id || !paths_.try_emplace({site, stack}).second) return;
            paths_by_site[site].insert(path_of(trace_, site, stack).brief());
        };
        for (const Process& process : trace_.processes) {
            for (const CallContext& context : process.contexts) add(context.site, context.stack);
        }
        for (LogId log = 0; trace_.messages && log < trace_.messages->logs.size(); ++log) {
            for (const MessageContext& context : trace_.messages->logs[log].contexts) add(context.site, context.stack);
        }
        for (auto& [path, index] : paths_) {
            const auto [site, stack] = path;
            index = static_cast<uint32_t>(draft_.plan.sites.size());
            draft_.plan.sites.push_back(paths_by_site[site].size() > 1 ? path_of(trace_, site, stack).brief()
                                                                       : trace_.sites[site].location());
        }
    }

    void copy_call(CallRef origin, uint32_t comm, uint32_t member, Call& call) {
        const CallContext& context = trace_.context(origin);
        const Fingerprint& recorded = trace_.fingerprint(origin);
        call.origin = origin;
        call.site = context.site == no_id ? no_id : paths_.at({context.site, context.stack});
        if (info(recorded.op).family == Family::constructor && is_replayable(recorded.op)) {
            call.made = comms_.made_by(origin);
        }
        const CallDetail* const detail = trace_.detail(origin);
        call.changes_input = detail != nullptr && detail->payload && detail->payload->input_changed;

        const bool as_split = recorded.op == Op::comm_split_type && !splits_alike_here(comm, call);
        const auto [entry, is_new] = runnable_.try_emplace(hash_of(context.fingerprint, comm, member, as_split), no_id);
        if (is_new) {
            const Seat seat = draft_.plan.comms[comm].seat(static_cast<int32_t>(member));
            Fingerprint arguments = runnable(recorded, seat, draft_);
            if (as_split) arguments.op = Op::comm_split;
            entry->second = draft_.intern(std::move(arguments));
        }
        call.passed = entry->second;
    }

    // Comm_split_type splits by host, so its result repeats only if the job ran on one host and the replay does too.
    bool splits_alike_here(uint32_t comm, const Call& call) {
        if (request_.this_machine && call.made != no_id &&
            draft_.plan.comms[call.made].ranks == draft_.plan.comms[comm].ranks) {
            return true;
        }
        draft_.note("Comm_split_type was replayed as Comm_split, with the same result.");
        return false;
    }

    // PyTorch matches a blocking call with an asynchronous one, and an even split with a listed one. MPI does neither.
    void use_one_spelling(Collective& collective) {
        bool listed = false;
        bool nonblocking = false;
        for (const Call& call : collective.calls) {
            if (!call.happens()) continue;
            listed = listed || info(draft_.plan.arguments[call.passed].op).blocks == Blocks::counted;
            nonblocking = nonblocking || draft_.plan.arguments[call.passed].form == Form::nonblocking;
        }
        for (int32_t member = 0; (listed || nonblocking) && member < std::ssize(collective.calls); ++member) {
            Call& call = collective.calls[member];
            if (!call.happens()) continue;
            Fingerprint arguments = draft_.plan.arguments[call.passed];
            if (listed) arguments = with_count_vectors(arguments, draft_.plan.comms[collective.comm].seat(member));
            if (nonblocking) arguments.form = Form::nonblocking;
            call.passed = draft_.intern(std::move(arguments));
        }
    }

    // Adds a call from a rank outside the communicator. With a finding, it joins the members' call of the same flow.
    void add_outsider(CallRef origin) {
        std::vector<Collective>& collectives = draft_.plan.collectives;
        const int32_t rank = trace_.rank(origin);
        auto host = scope_.finding == nullptr
                        ? collectives.end()
                        : std::ranges::find_if(collectives, [&](const Collective& each) {
                              const Fingerprint* const call = draft_.plan.any_arguments(each);
                              return call != nullptr &&
                                     info(call->op).flow == info(trace_.fingerprint(origin).op).flow &&
                                     draft_.plan.comms[each.comm].member_of(rank) == unknown_rank;
                          });
        if (host == collectives.end()) {
            collectives.push_back({.comm = comms_.null_communicator(rank, "a group that the rank is not in"),
                                   .calls = {Call{.rank = rank}},
                                   .stray = true,
                                   .focus = scope_.finding != nullptr});
            host = collectives.end() - 1;
        }
        Call call{.rank = rank};
        copy_call(origin, host->comm, 0, call);
        host->calls.push_back(call);
    }

    std::string left_out_text() const {
        std::string text;
        for (const auto& [what, count] : left_out_) {
            text += fmt::format("{}{} ({})", text.empty() ? "" : ", ", what, count);
        }
        return text;
    }

    void describe() {
        Plan& plan = draft_.plan;
        plan.title = scope_.title;
        const auto grave = std::ranges::find_if(scope_.findings, [](const Finding* finding) {
            return finding->severity == Severity::error ||
                   (finding->severity == Severity::warning && traits_of(finding->kind).is_outcome);
        });
        if (grave != scope_.findings.end()) plan.finding = (*grave)->kind;
        if (scope_.finding != nullptr) plan.finding = scope_.finding->kind;
        for (const Process& process : trace_.processes) {
            if (process.world == scope_.world && plan.recorded_library.empty()) plan.recorded_library = process.library;
            if (process.world != scope_.world && request_.selection.all) {
                draft_.note(
                    fmt::format("The trace holds several launches, and only world {} was replayed.", scope_.world));
            }
        }
        if (!trace_.source.empty()) {
            draft_.note("The calls were imported from " + trace_.source + ".");
        }
        if (!left_out_.empty()) draft_.note("Left out: " + left_out_text() + ".");
    }

    const Trace& trace_;
    const Analysis& analysis_;
    const Scope& scope_;
    const Request& request_;
    Draft draft_;
    Communicators comms_;
    std::set<ColumnRef> faulty_columns_;
    std::set<ColumnRef> stray_columns_;
    std::map<ColumnRef, uint32_t> columns_;
    std::map<std::pair<CommId, int64_t>, CommId> intercomms_;
    std::unordered_map<uint64_t, uint32_t> runnable_;  // by a hash of the fingerprint and the seat
    std::map<std::string, int64_t> left_out_;
    SiteNames paths_;
};

}  // namespace

Draft extract(const Trace& trace, const Analysis& analysis, const Scope& scope, const Request& request) {
    return Extractor{trace, analysis, scope, request}.extract();
}

}  // namespace lockstep::replay
