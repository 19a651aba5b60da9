#include "analysis/checks/messages.hpp"

#include <algorithm>
#include <map>

#include "analysis/checks/checks.hpp"
#include "analysis/matching/lanes.hpp"
#include "analysis/message_times.hpp"
#include "analysis/messages/faults.hpp"
#include "analysis/unwinding.hpp"
#include "rules/message_ends.hpp"

namespace lockstep {
namespace {

using What = MessageFault::What;

// no_id if the peer is not known.
ProcessId peer_process(const Trace& trace, MessageRef ref) {
    const uint32_t member = peer_member(trace, ref);
    return member == no_id ? no_id : trace.comms[trace.messages->context(ref).comm].members[member].process;
}

// Adds the faults of the unjudged messages, and those that show in how the run stands now.
class Present {
public:
    Present(const Evidence& evidence, std::vector<MessageFault>& faults)
        : evidence_{evidence},
          trace_{evidence.trace},
          messages_{*trace_.messages},
          pairs_{*evidence.analysis.pairs},
          faults_{trace_, pairs_, faults} {}

    void run() {
        messages_.for_each([&](MessageRef ref) {
            const LogProgress& progress = evidence_.state.messages.of(ref.log);
            const MessageNumber number = messages_.number(ref);
            if (number < progress.read && !progress.unjudged.contains(number)) return;
            if (is_settled(ref)) faults_.examine(ref);
            const bool waits = pairs_[ref].match == Match::alone || pairs_[ref].match == Match::contested;
            if (waits && messages_.context(ref).direction() == Direction::send && peer_process(trace_, ref) != no_id)
                unreceived_[peer_process(trace_, ref)].push_back(ref);
        });
        for (const auto& [receiver, sends] : unreceived_) {
            for (const MessageRef receive : awaited_messages(trace_, receiver)) {
                if (messages_.context(receive).direction() != Direction::receive) continue;
                look_for_truncation(receive, sends);
                look_for_other_tag(receive, sends);
            }
            for (const MessageRef send : sends) look_at_leftover(send, receiver);
        }
        if (std::ranges::none_of(evidence_.matchings, &Matching::interrupted)) faults_.look_for_buffering();
    }

private:
    // A receive that is open in a live process may have been cancelled before its partner was posted.
    [[nodiscard]] bool is_settled(MessageRef ref) const {
        const MessageRef partner = pairs_.partner(ref);
        if (!partner || messages_[ref].state != MessageState::open) return true;
        return !messages_[ref].has(Message::cancelling) &&
               (!is_alive(evidence_.fate(ref.process())) ||
                (messages_.logs[ref.log].is_current &&
                 evidence_.seen_after_ns(ref.process(), partner.process(), messages_[partner].enter_ns) > 0));
    }

    [[nodiscard]] bool is_addressed_by(MessageRef send, MessageRef receive) const {
        const MessageContext& sent = messages_.context(send);
        return sent.comm == messages_.context(receive).comm &&
               (!messages_[receive].knows_peer() || peer_member(trace_, receive) == sent.member);
    }
    [[nodiscard]] bool has_tag_of(MessageRef send, MessageRef receive) const {
        return !messages_[receive].knows_tag() || messages_[send].tag == messages_[receive].tag;
    }
    [[nodiscard]] Misfit misfit_of(MessageRef send, MessageRef receive) const {
        return compare_ends(messages_.buffer(send), messages_.buffer(receive),
                            back_end_of(messages_.context(send).arguments));
    }

    // A wildcard that ends its process tells nobody what it had matched.
    void look_for_truncation(MessageRef receive, const std::vector<MessageRef>& sends) {
        const Failure* const failure = failure_of(trace_.processes[receive.process()]);
        if (!failure || failure->cause != Failure::Cause::mpi_error ||
            failure->text.find("runcat") == std::string::npos)
            return;
        std::vector<MessageRef> too_long;
        std::ranges::copy_if(sends, std::back_inserter(too_long), [&](MessageRef send) {
            return pairs_[send].match == Match::contested && is_addressed_by(send, receive) &&
                   has_tag_of(send, receive) && messages_.bytes(send) > messages_.bytes(receive) &&
                   messages_.bytes(receive);
        });
        const auto is_like_first = [&](MessageRef send) {
            return faults_.place_of(send) == faults_.place_of(too_long.front());
        };
        if (pairs_[receive].match == Match::unknown && !too_long.empty() &&
            std::ranges::all_of(too_long, is_like_first))
            faults_.add(What::too_long, too_long.front(), receive);
    }

    // Whether its place has used its tag before, with this peer and with success.
    bool tag_has_served(MessageRef ref) {
        for (MessageRef earlier = ref; earlier.index-- > 0;) {
            if (messages_[earlier].tag == messages_[ref].tag && pairs_[earlier].partner &&
                (!messages_[ref].knows_peer() || messages_[earlier].peer == messages_[ref].peer) &&
                faults_.place_of(earlier) == faults_.place_of(ref))
                return true;
        }
        return false;
    }

    // A sender that has failed or was killed might yet have sent the right tag.
    [[nodiscard]] bool waits_in_vain(ProcessId receiver, ProcessId sender) const {
        const Standing& standing = evidence_.standing(receiver);
        const Standing& theirs = evidence_.standing(sender);
        return standing.hangs() && (theirs.hangs() || (theirs.fate == Fate::finished && !theirs.blocked));
    }

    // Where both tags are the usual ones, a message is missing or out of order, and the deadlock tells that better.
    void look_for_other_tag(MessageRef receive, const std::vector<MessageRef>& sends) {
        const bool is_wildcard = !messages_[receive].knows_peer();
        if (!evidence_.standing(receive.process()).hangs() || (!is_wildcard && !has_no_partner(evidence_, receive)))
            return;
        MessageRef best;
        for (const MessageRef send : sends) {
            if (!is_addressed_by(send, receive)) continue;
            if (has_tag_of(send, receive)) return;
            if (!has_no_partner(evidence_, send) || !waits_in_vain(receive.process(), send.process()) ||
                misfit_of(send, receive) != Misfit::none || (best && !tag_has_served(best)))
                continue;
            if (!tag_has_served(send) || (!best && !tag_has_served(receive))) best = send;
        }
        if (best) faults_.add(What::other_tag, best, receive);
    }

    void look_at_leftover(MessageRef send, ProcessId receiver) {
        const auto is_through = [&](ProcessId id) {
            return evidence_.fate(id) == Fate::finished ||
                   (series_of(send.log) == Series::mpi && evidence_.standing(id).finalizing);
        };
        const Message& message = messages_[send];
        if (has_no_partner(evidence_, send) && is_through(receiver) && is_through(send.process()) &&
            message.state != MessageState::failed && !message.has(Message::cancelling))
            faults_.add(What::never_received, send);
    }

    const Evidence& evidence_;
    const Trace& trace_;
    const Messages& messages_;
    const MessagePairs& pairs_;
    MessageFaults faults_;
    std::map<ProcessId, std::vector<MessageRef>> unreceived_;  // by their receivers
};

Charge charge_for(What what, const BackEnd& back_end) {
    switch (what) {
        case What::flaw:
        case What::refused: return {Kind::invalid_argument};
        case What::changed_input: return {Kind::buffer_modified};
        case What::other_data: return {Kind::payload_mismatch};
        case What::needs_buffering: return {Kind::possible_deadlock};
        case What::never_received:
        case What::bytes_against_typed: return {Kind::message_mismatch, Severity::warning};
        // MPI knows nothing of shapes, so a program may pass a view of its memory on purpose.
        case What::other_shape:
            return {Kind::message_mismatch, back_end.has_mpi_arguments ? Severity::warning : Severity::error};
        case What::other_type:
        case What::too_long:
        case What::too_short:
        case What::other_tag: break;
    }
    return {Kind::message_mismatch};
}

// The library refused it, and the program got over that.
bool was_handled(const Evidence& evidence, MessageRef ref) {
    const Process& process = evidence.trace.processes[ref.process()];
    return evidence.trace.messages->error(ref) && !abandoned_message(evidence.trace, ref.process()) &&
           !failure_of(process) &&
           (evidence.fate(ref.process()) == Fate::finished || is_alive(evidence.fate(ref.process())));
}

// Nothing if the size cap or damage has taken what it names.
std::optional<Case> case_of(const Evidence& evidence, const MessageFault& fault) {
    const Trace& trace = evidence.trace;
    std::vector<MessageRef> refs;
    for (const MessageKey key : fault.messages) refs.push_back(message_at(trace, key));
    const bool is_pair = fault.what >= What::other_type;
    if (refs.size() < (is_pair ? 2U : 1U) ||
        !std::ranges::all_of(refs, [](MessageRef ref) { return static_cast<bool>(ref); }))
        return std::nullopt;
    const MessageContext& first = trace.messages->context(refs.front());
    Case found = case_of_run(charge_for(fault.what, back_end_of(first.arguments)), FaultyMessages{fault});
    Finding& finding = found.finding;
    finding.world = trace.processes[refs.front().process()].world;
    finding.comm = first.comm;
    finding.suspects = ranks_of(trace, fault.suspects);
    finding.repeats = fault.repeats;
    for (const MessageRef ref : refs) {
        const Message& message = (*trace.messages)[ref];
        const Process& process = trace.processes[ref.process()];
        const CallIndex next = process.first_call_from(message.next_call);
        if (std::ranges::count(found.marks, ref.process(), &Mark::process) == 0)
            found.marks.push_back({ref.process(), next < process.calls.size() ? next : no_id});
        found.time_ns = std::max(found.time_ns, message.enter_ns + evidence.analysis.clocks[ref.process()].offset_ns);
    }
    if (finding.severity == Severity::error && was_handled(evidence, refs.back())) {
        finding.severity = Severity::warning;
        found.proven = false;
    }
    found.in_doubt = fault.what != What::flaw && fault.what != What::refused && fault.what != What::changed_input;
    if (fault.what == What::never_received || fault.what >= What::other_data) found.fallout = Fallout::on_its_ranks;
    found.unless.error = fault.what == What::never_received;
    found.unless.broken_order = fault.what == What::needs_buffering;
    return found;
}

}  // namespace

std::vector<MessageRef> awaited_messages(const Trace& trace, ProcessId process) {
    if (!trace.messages) return {};
    if (const MessageRef given_up = abandoned_message(trace, process)) return {given_up};
    std::vector<WaitTarget> targets;
    for (const Wait& wait : trace.processes[process].waits)
        targets.insert(targets.end(), wait.targets.begin(), wait.targets.end());
    std::vector<MessageRef> awaited;
    const auto look_at = [&](MessageRef ref, bool on_device) {
        const Message& message = (*trace.messages)[ref];
        const MessageContext& context = trace.messages->context(ref);
        // A device's wait is still shown after an abort has failed its messages.
        const bool is_unfinished = may_yet_end(message.state) || (on_device && message.state == MessageState::failed);
        if (!is_unfinished || context.arguments.only_enqueued != on_device) return;
        const auto target = std::ranges::find_if(targets, [&](const WaitTarget& each) {
            return each.kind == (context.direction() == Direction::send ? WaitKind::send : WaitKind::receive) &&
                   each.comm == context.comm && each.peer == peer_rank(trace, ref) &&
                   (each.tag < 0 || each.tag == message.tag);
        });
        if (target == targets.end()) return;
        targets.erase(target);
        awaited.push_back(ref);
    };
    for (const Series series : {Series::mpi, Series::others}) {
        const LogId log = log_of(process, series);
        const auto size = static_cast<uint32_t>(trace.messages->logs[log].messages.size());
        // Of several that are alike, a host waits for the newest, which is the last to end. A device is at the oldest.
        for (MessageRef ref{log, size}; !targets.empty() && ref.index-- > 0;) look_at(ref, false);
        for (MessageRef ref{log, 0}; !targets.empty() && ref.index < size; ++ref.index) look_at(ref, true);
    }
    std::ranges::sort(awaited);
    return awaited;
}

bool has_no_partner(const Evidence& evidence, MessageRef ref) {
    return is_unmatched(evidence.trace, *evidence.analysis.pairs, ref);
}

void check_messages(const Evidence& evidence, Casebook& book) {
    if (!evidence.trace.messages) return;
    std::vector<MessageFault> faults = evidence.state.messages.faults;
    Present{evidence, faults}.run();
    for (const MessageFault& fault : faults) {
        if (std::optional<Case> found = case_of(evidence, fault)) book.add(std::move(*found));
    }
}

}  // namespace lockstep
