#include "formats/recorded_buffers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/call_fields.hpp"
#include "analysis/matching/judge.hpp"
#include "analysis/message_fields.hpp"
#include "formats/export.hpp"
#include "model/error.hpp"
#include "rules/geometry.hpp"

namespace lockstep {
namespace {

// Whether the call takes or gives any data at this rank. One side of a call in place serves both roles.
bool has_data(const Trace& trace, CallRef ref, DataRole role) {
    const Fingerprint& call = trace.fingerprint(ref);
    const Seat seat = seat_of(trace.comms[trace.context(ref).comm], trace.context(ref).member);
    const Side side = role == DataRole::input ? Side::send : Side::recv;
    if (partners_of(call, side, seat).count == 0) return false;
    const bool is_root = role_of(call, seat) == Role::root;
    const Flow flow = info(call.op).flow;
    const bool keeps_its_own = is_root && (flow == Flow::broadcast || (flow == Flow::scatter && call.in_place));
    if (role == DataRole::result && (keeps_its_own || (call.op == Op::exscan && seat.member == 0))) return false;
    return array_layout(call, seat, role).elements() > 0;
}

class Chooser {
public:
    Chooser(const BufferChoice& choice, const DataReader& read_data, const std::function<void(ChosenBuffer)>& visit)
        : choice_{choice}, read_data_{read_data}, visit_{visit} {}

    // With the parts of a composite, if it has no data of its own; only the first with a NaN, if that is the fault.
    void take_calls_of(const Excerpt& verdict, const Finding& finding) {
        const Trace& trace = verdict.trace;
        note_comms(trace);
        std::set<CallRef> calls{finding.call};
        for (const RankGroup& group : finding.groups) calls.insert(group.call);
        if (finding.comm != no_id && finding.column != no_id) {
            for (const CallRef call : verdict.analysis.alignments[finding.comm].calls_at(trace, finding.column))
                calls.insert(call);
        }
        for (const CallRef call : calls) {
            if (!call) continue;
            take(trace, call);
            if (payload_in(trace, call)) continue;
            std::vector<CallRef> parts = parts_of(trace, call);
            const auto at_fault = std::ranges::find_if(parts, [&](CallRef part) {
                const Payload* const payload = payload_in(trace, part);
                return finding.kind == Kind::non_finite && payload && payload->non_finite_count != 0;
            });
            if (at_fault != parts.end()) parts = {*at_fault};
            for (const CallRef part : parts) take(trace, part);
        }
        for (const MessageRef message : messages_shown_by(trace, finding)) take(trace, message);
    }

    void take_calls(const Trace& trace) {
        note_comms(trace);
        for (ProcessId id = 0; id < trace.processes.size(); ++id) {
            for (CallRef call{id, 0}; call.index < trace.processes[id].calls.size(); ++call.index) take(trace, call);
        }
    }

    void take_messages(const Trace& trace, std::span<const MessageRef> messages) {
        note_comms(trace);
        for (const MessageRef message : messages) take(trace, message);
    }

    void note_comms(const Trace& trace) {
        has_comm_ = has_comm_ || std::ranges::any_of(trace.comms, [&](const Comm& comm) { return is_wanted(comm); });
    }
    [[nodiscard]] bool has_comm() const { return has_comm_ || choice_.calls.comm.empty(); }

private:
    [[nodiscard]] bool is_wanted(const Comm& comm) const {
        const std::string& name = choice_.calls.comm;
        return name.empty() || name == comm.name || name == std::to_string(comm.number);
    }
    [[nodiscard]] bool is_wanted(const Trace& trace, ProcessId process, CommId comm) const {
        return comm != no_id && choice_.calls.has_rank(trace.processes[process].rank) && is_wanted(trace.comms[comm]);
    }

    static ChosenBuffer named(const Process& process, const std::string& owner, const std::string& title) {
        if (process.world == 0)
            return {fmt::format("rank{}-{}", process.rank, owner), fmt::format("{}, rank {}", title, process.rank)};
        return {fmt::format("world{}-rank{}-{}", process.world, process.rank, owner),
                fmt::format("{}, rank {} of world {}", title, process.rank, process.world)};
    }

    void take(const Trace& trace, CallRef call) const {
        const CallContext& context = trace.context(call);
        if (!is_wanted(trace, call.process, context.comm) || !choice_.calls.seqs.contains(trace.seq(call))) return;
        const Fingerprint& arguments = trace.fingerprint(call);
        const Process& process = trace.processes[call.process];
        for (const DataRole role : {DataRole::input, DataRole::result}) {
            if (choice_.role.value_or(role) != role) continue;
            std::optional<RecordedArray> array = recorded_array(trace, call, role, read_data_);
            if (!array && (context.nesting == Nesting::composite || !has_data(trace, call, role))) continue;
            std::string owner = fmt::format("comm{}-seq{}-{}", trace.comms[context.comm].number, trace.seq(call),
                                            op_name(arguments.op, arguments.form));
            // Composites share their sequence numbers with other calls.
            if (context.nesting == Nesting::composite) owner += fmt::format("-call{}", process.number_of(call.index));
            ChosenBuffer buffer = named(process, owner, call_title(trace, call));
            buffer.role = role;
            buffer.array = std::move(array);
            visit_(std::move(buffer));
        }
    }

    void take(const Trace& trace, MessageRef ref) const {
        const Messages& messages = *trace.messages;
        const MessageContext& context = messages.context(ref);
        const DataRole role = context.direction() == Direction::send ? DataRole::input : DataRole::result;
        const int64_t id = message_id(messages, ref);
        if (!is_wanted(trace, ref.process(), context.comm) || choice_.role.value_or(role) != role) return;
        if (choice_.message_id.value_or(id) != id || (choice_.peer && choice_.peer != peer_rank(trace, ref))) return;
        if (choice_.tag && (!messages[ref].knows_tag() || choice_.tag != messages[ref].tag)) return;
        if (array_layout(trace, ref).elements() == 0) return;
        ChosenBuffer buffer = named(trace.processes[ref.process()], fmt::format("message{}", id),
                                    fmt::format("{} of {} (id {})", context.function, message_text(trace, ref), id));
        buffer.role = role;
        buffer.array = recorded_array(trace, ref, read_data_);
        visit_(std::move(buffer));
    }

    const BufferChoice& choice_;
    const DataReader& read_data_;
    const std::function<void(ChosenBuffer)>& visit_;
    bool has_comm_ = false;
};

bool may_have(const std::map<int64_t, NumberSet::Run>& seqs, NumberRange wanted) {
    return seqs.empty() || std::ranges::any_of(seqs, [&](const auto& entry) {
               return entry.second.first <= wanted.last && wanted.first < entry.second.end;
           });
}

}  // namespace

void for_each_buffer(const CheckedRun& run, const BufferChoice& choice, const DataReader& read_data,
                     const std::function<void(ChosenBuffer)>& visit) {
    Chooser chooser{choice, read_data, visit};
    chooser.note_comms(run.verdict()->trace);
    if (choice.finding != nullptr) {
        chooser.take_calls_of(*run.verdict(), *choice.finding);
    } else if (choice.messages) {
        run.walk_messages([&](const Trace& trace, const MessagePairs&, std::span<const MessageRef> messages) {
            chooser.take_messages(trace, messages);
        });
    } else {
        for (size_t page = 0; page < run.page_count(); ++page) {
            if (may_have(run.seqs_in(page), choice.calls.seqs)) chooser.take_calls(*run.calls_of(page));
        }
    }
    if (!chooser.has_comm())
        throw Error{"the trace has no communicator named \"" + choice.calls.comm + "\"; lockstep stats lists them"};
}

BufferChoice narrowed_to_culprit(const Trace& trace, BufferChoice choice) {
    const Finding& finding = *choice.finding;
    if (finding.kind == Kind::payload_mismatch && !choice.role && (finding.call || choice.calls.ranks.empty()))
        choice.role = DataRole::result;
    if (!choice.calls.ranks.empty() || (!finding.call && choice.role)) return choice;
    if (finding.call || !finding.suspects.empty()) {
        const int32_t rank = finding.call ? trace.rank(finding.call) : finding.suspects.front();
        choice.calls.ranks = {{rank, rank}};
    }
    return choice;
}

}  // namespace lockstep
