#include "analysis/wording/messages.hpp"

#include <algorithm>
#include <set>

#include "analysis/call_fields.hpp"
#include "analysis/checks/messages.hpp"
#include "analysis/message_fields.hpp"
#include "analysis/messages/faults.hpp"
#include "analysis/unwinding.hpp"
#include "analysis/wording/places.hpp"
#include "model/back_ends.hpp"
#include "model/path.hpp"
#include "model/text.hpp"
#include "rules/meeting.hpp"

namespace lockstep {
namespace {

using What = MessageFault::What;

constexpr size_t most_ranks_told = 6, most_messages_told = 2;

std::string rank_of(const Trace& trace, MessageRef ref) {
    return "rank " + std::to_string(trace.processes[ref.process()].rank);
}

class MessageWording {
public:
    MessageWording(const Evidence& evidence, const MessageFault& fault, Finding& finding)
        : trace_{evidence.trace},
          messages_{*trace_.messages},
          fault_{fault},
          finding_{finding},
          first_{message_at(trace_, fault.messages.front())},
          last_{message_at(trace_, fault.messages.back())} {}

    void write() {
        const bool blames_first = std::ranges::binary_search(fault_.suspects, first_.process());
        const ShownMessage culprit = shown_message(trace_, blames_first ? first_ : last_);
        finding_.site = culprit.site;
        finding_.op = culprit.op;
        if (fault_.what == What::needs_buffering) return tell_of_buffering();
        add_row(first_);
        if (last_ != first_) add_row(last_);
        finding_.title = std::string{info(finding_.kind).title} + " " +
                         (last_ == first_ ? messages_.context(first_).function : route());
        if (finding_.comm != no_id) finding_.title += " on " + trace_.comms[finding_.comm].title();
        last_ == first_ ? tell_of_one() : tell_of_pair();
        if (finding_.severity != Severity::error && messages_.error(last_))
            finding_.notes.emplace_back("The library returned an error, and the program went on.");
        const auto is_shown = [&](ProcessId id) { return id == first_.process() || id == last_.process(); };
        if (!std::ranges::all_of(fault_.suspects, is_shown))
            finding_.notes.push_back("In all, this concerns " + ranks_text(finding_.suspects) + ".");
    }

private:
    [[nodiscard]] std::string route() const {
        return std::string{finding_.kind == Kind::message_mismatch ? "" : "a message "} + "from " +
               rank_of(trace_, first_) + " " + peer_text(trace_, first_);
    }
    [[nodiscard]] std::string amount(MessageRef ref) const { return buffer_text(messages_.buffer(ref)); }

    void add_row(MessageRef ref) {
        const MessageContext& context = messages_.context(ref);
        const std::string path = path_of(trace_, context.site, context.stack).text();
        finding_.groups.push_back(
            {.ranks = {trace_.processes[ref.process()].rank},
             .remark = context.function + " of " + message_text(trace_, ref) + (path.empty() ? "" : "  " + path),
             .message = shown_message(trace_, ref)});
    }

    void tell_of_one() {
        const std::string who = rank_of(trace_, first_);
        if (fault_.what == What::flaw) {
            finding_.message = sentence(who + " passed " + messages_.context(first_).arguments.flaw);
            finding_.help = "check how this rank works out its peer, tag and count.";
            if (series_of(first_.log) == Series::mpi && peer_member(trace_, first_) == no_id &&
                finding_.comm != no_id && messages_[first_].knows_peer())
                finding_.help = "check how this rank works out its peer; where it has none, pass MPI_PROC_NULL.";
        } else if (fault_.what == What::changed_input) {
            finding_.message = sentence(who + " changed the buffer between the start of the send and its completion");
        } else if (fault_.what == What::never_received) {
            finding_.title = "message " + route() + " never received";
            const int32_t peer = peer_rank(trace_, first_);
            finding_.message = sentence("rank " + std::to_string(peer) +
                                        (series_of(first_.log) == Series::mpi ? " reached MPI_Finalize" : " ended") +
                                        " without a receive for it");
            finding_.help = "receive it, or do not send it; the job would hang here with a larger message.";
        } else if (const CallError* const error = messages_.error(first_)) {
            finding_.message = sentence("the library refused it on " + who + ": " + first_line(error->text));
        }
    }

    void tell_of_pair() {
        const std::string sends = rank_of(trace_, first_) + " sends ";
        const std::string receiver = ", but " + rank_of(trace_, last_);
        const auto with_bytes = [&](MessageRef ref) {
            const Buffer buffer = messages_.buffer(ref);
            const bool one_type =
                messages_.buffer(first_).dtype() == messages_.buffer(last_).dtype() && buffer.dtype() != Dtype::mixed;
            return amount(ref) +
                   (one_type || !buffer.bytes() ? "" : " (" + counted(buffer.bytes().value_or(0), "byte") + ")");
        };
        finding_.message = sentence(sends + amount(first_) + receiver + " receives it as " + amount(last_));
        switch (fault_.what) {
            case What::too_long:
                finding_.message =
                    sentence(sends + with_bytes(first_) + receiver + " has room only for " + with_bytes(last_));
                finding_.help = "work out the size of both ends from the same values, or send the size first.";
                return;
            case What::too_short:
                finding_.message = sentence(sends + with_bytes(first_) + receiver + " expects " + with_bytes(last_));
                finding_.message += messages_.context(last_).arguments.only_enqueued
                                        ? " NCCL then hangs, or leaves the rest unwritten."
                                        : " The rest of its tensor keeps its old values, and no error is raised.";
                finding_.help = "work out the shape of both ends from the same values, or send the shape first.";
                return;
            case What::other_type:
                if (amount(first_) == amount(last_) || messages_.buffer(first_).dtype() == Dtype::mixed)
                    finding_.message += " The sequences of their element types differ.";
                finding_.help = "use one element type at both ends; convert before sending or after receiving.";
                return;
            case What::bytes_against_typed:
                finding_.message += " MPI_BYTE matches only MPI_BYTE, though libraries let this pass.";
                finding_.help = "pass the same datatype at both ends.";
                return;
            case What::other_shape:
                finding_.message += " The elements keep their order in memory, so they land in other rows and columns.";
                finding_.help = "give the array one shape at both ends.";
                return;
            case What::other_data:
                finding_.message =
                    "What " + rank_of(trace_, last_) + " received is not what " + rank_of(trace_, first_) + " sent.";
                finding_.help = "look for a write to either buffer while the message was under way.";
                return;
            default: return tell_of_tags();
        }
    }

    void tell_of_tags() {
        finding_.message =
            sentence(rank_of(trace_, last_) + " waits for " + tag_text(trace_, last_) + ", but " +
                     rank_of(trace_, first_) + " sent " + tag_text(trace_, first_) + ", so the two never meet");
        if (fault_.suspects.size() == 1) {
            const MessageRef odd = fault_.suspects.front() == first_.process() ? first_ : last_;
            finding_.notes.push_back(sentence(rank_of(trace_, odd) + "'s line mostly uses another tag"));
        }
        finding_.help =
            "use one tag at both ends. If these two are not meant to meet, a send is missing, or the receives are in "
            "the wrong order.";
    }

    void tell_of_buffering() {
        finding_.title = "possible deadlock " + std::string{finding_.suspects.size() == 1 ? "of " : "between "} +
                         ranks_text(finding_.suspects);
        for (size_t index = 0; index + 1 < fault_.messages.size(); index += 2) {
            const MessageRef held = message_at(trace_, fault_.messages[index]),
                             partner = message_at(trace_, fault_.messages[index + 1]);
            add_row(held);
            if (index < 2 * most_messages_told)
                finding_.notes.push_back(sentence("the partner of " + rank_of(trace_, held) + "'s is " +
                                                  rank_of(trace_, partner) + "'s later " +
                                                  function_and_site(trace_, partner)));
        }
        CallRef collective;
        for (const auto& [process, number] : fault_.calls) {
            const CallRef call{process,
                               process < trace_.processes.size() ? trace_.processes[process].index_of(number) : no_id};
            if (!call) continue;
            collective = call;
            finding_.groups.push_back({.ranks = {trace_.rank(call)}, .call = call});
        }
        const std::string early = collective ? call_name(trace_, collective) +
                                                   " returns before all ranks have entered it, or MPI buffers a send"
                                             : "MPI buffers a send";
        const bool any_send = std::ranges::any_of(finding_.groups, [&](const RankGroup& group) {
            return group.message &&
                   messages_.context(message_at(trace_, {group.message->log, group.message->number})).direction() ==
                       Direction::send;
        });
        finding_.message =
            "Each of these needs something that another makes only afterwards. That works only as long as " +
            (any_send || !collective ? early : early.substr(0, early.rfind(','))) +
            ", and so may hang with more data or another MPI.";
        finding_.help = collective ? "put the send and its receive on the same side of the collective, or use Isend "
                                     "and Irecv and wait after it."
                                   : "post the receives first with Irecv, or use Sendrecv.";
    }

    const Trace& trace_;
    const Messages& messages_;
    const MessageFault& fault_;
    Finding& finding_;
    MessageRef first_;
    MessageRef last_;
};

// A framework posts a message and waits for it under one line of the user's, and that need be told only once.
std::string with_origin(const Evidence& evidence, MessageRef ref) {
    const Trace& trace = evidence.trace;
    const MessageContext& context = trace.messages->context(ref);
    const Standing& standing = evidence.standing(ref.process());
    const Path path = path_of(trace, context.site, context.stack);
    const bool is_told = !path.entries.empty() && path.text() == path_of(trace, standing.site, standing.stack).text();
    return message_text(trace, ref) + " (" +
           (is_told ? context.function + " at the same line" : function_and_site(trace, ref)) + ")";
}

bool is_whole(const MessageLog& log) { return log.is_current && log.numbers.size() == log.numbers.end(); }

// The messages of a log that have the route, tag and size of this one.
int64_t count_like(const Trace& trace, MessageRef like, LogId log) {
    const Messages& messages = *trace.messages;
    const MessageContext& model = messages.context(like);
    const bool is_own = log == like.log;
    const uint32_t peer = is_own ? peer_member(trace, like) : model.member;
    int64_t count = 0;
    for (MessageRef ref{log, 0}; ref.index < messages.logs[log].messages.size(); ++ref.index) {
        const MessageContext& context = messages.context(ref);
        const bool on_route = context.comm == model.comm && peer_member(trace, ref) == peer &&
                              (context.direction() == model.direction()) == is_own;
        if (on_route && messages[ref].tag == messages[like].tag && messages[ref].count == messages[like].count &&
            messages.buffer(ref).dtype() == messages.buffer(like).dtype() &&
            messages[ref].state != MessageState::cancelled)
            ++count;
    }
    return count;
}

// Two loops that disagree on their length, as on a pipeline's microbatches.
std::string shortfall_of(const Evidence& evidence, MessageRef receive) {
    const Trace& trace = evidence.trace;
    const MessageContext& context = trace.messages->context(receive);
    if (context.direction() != Direction::receive || !has_no_partner(evidence, receive)) return "";
    const Member& peer = trace.comms[context.comm].members[peer_member(trace, receive)];
    const LogId theirs = log_of(peer.process, series_of(receive.log));
    if (theirs == receive.log || !is_whole(trace.messages->logs[receive.log]) ||
        !is_whole(trace.messages->logs[theirs]))
        return "";
    const int64_t asked = count_like(trace, receive, receive.log), sent = count_like(trace, receive, theirs);
    // Where a message may be shorter than its receive, those of other sizes may have served too.
    if (sent == 0 || sent >= asked || back_end_of(context.arguments).allows_short_messages) return "";
    return "In all, " + rank_of(trace, receive) + " has asked for " + std::to_string(asked) + " messages of " +
           message_text(trace, receive) + ", but only " + std::to_string(sent) + (sent == 1 ? " was" : " were") +
           " sent.";
}

// The other end of a message, if the program has let go of it and its library then never finishes it.
MessageRef dropped_partner(const Evidence& evidence, MessageRef ref) {
    const Messages& messages = *evidence.trace.messages;
    const MessageRef partner = evidence.analysis.pairs->partner(ref);
    const bool is_dropped = partner && messages[partner].state == MessageState::released &&
                            messages.context(partner).arguments.api == Api::torch;
    return is_dropped ? partner : MessageRef{};
}

// Whether its host has queued the message behind what its device stands at.
bool is_held_back(const Evidence& evidence, MessageRef ref, const std::vector<MessageRef>& awaited) {
    const Messages& messages = *evidence.trace.messages;
    if (!messages.context(ref).arguments.only_enqueued || messages[ref].state == MessageState::done) return false;
    if (!awaited.empty()) return ref > awaited.back() && ref.log == awaited.back().log;
    const CallRef call = evidence.blocking_collective(ref.process());
    return call && messages[ref].next_call > evidence.trace.processes[call.process].number_of(call.index);
}

std::string what_it_holds_back(const Evidence& evidence, ProcessId process, const std::vector<MessageRef>& awaited) {
    const Messages& messages = *evidence.trace.messages;
    std::set<ProcessId> peers;
    for (MessageRef ref{log_of(process, Series::others), 0}; ref.index < messages.logs[ref.log].messages.size();
         ++ref.index) {
        const MessageRef partner = evidence.analysis.pairs->partner(ref);
        if (partner && is_held_back(evidence, ref, awaited)) peers.insert(partner.process());
    }
    for (const ProcessId peer : peers) {
        for (const MessageRef partner : awaited_messages(evidence.trace, peer)) {
            const MessageRef ref = evidence.analysis.pairs->partner(partner);
            if (!ref || ref.process() != process || !is_held_back(evidence, ref, awaited)) continue;
            return rank_of(evidence.trace, ref) + " has queued what " + rank_of(evidence.trace, partner) +
                   " waits for (" + function_and_site(evidence.trace, ref) + "), but behind what it stands at";
        }
    }
    return "";
}

// Its sends that nobody has received, or else its last.
std::string what_it_sent(const Evidence& evidence, ProcessId process, const std::vector<MessageRef>& awaited) {
    const Trace& trace = evidence.trace;
    std::vector<MessageRef> unreceived;
    MessageRef last;
    bool knows_all = true;
    int64_t sends = 0;
    for (const Series series : {Series::mpi, Series::others}) {
        const MessageLog& log = trace.messages->logs[log_of(process, series)];
        knows_all = knows_all && is_whole(log);
        for (MessageRef ref{log_of(process, series), 0}; ref.index < log.messages.size(); ++ref.index) {
            if (trace.messages->context(ref).direction() != Direction::send || is_held_back(evidence, ref, awaited))
                continue;
            ++sends;
            if (std::ranges::binary_search(awaited, ref)) continue;
            last = ref;
            if (has_no_partner(evidence, ref)) unreceived.push_back(ref);
        }
    }
    if (!last) return knows_all && sends == 0 ? "has sent nothing" : "";
    if (unreceived.empty()) {
        const bool is_received = static_cast<bool>((*evidence.analysis.pairs)[last].partner);
        return (knows_all ? "has made " + counted(sends, "send") + ", and " : "") + "last sent " +
               with_origin(evidence, last) + (is_received ? ", which has its receive" : "");
    }
    std::string text = "sent " + with_origin(evidence, unreceived.front());
    if (unreceived.size() == most_messages_told) text += " and " + with_origin(evidence, unreceived.back());
    if (unreceived.size() > most_messages_told) text += " and " + std::to_string(unreceived.size() - 1) + " more";
    return text + ", which no receive has taken";
}

std::string what_it_awaits(const Evidence& evidence, const std::vector<MessageRef>& awaited) {
    std::string text;
    for (size_t index = 0; index < std::min(awaited.size(), most_messages_told); ++index) {
        const bool sends = evidence.trace.messages->context(awaited[index]).direction() == Direction::send;
        text += (index == 0 ? "waits " : " and ") + std::string{sends ? "to send " : "for "} +
                with_origin(evidence, awaited[index]) +
                (!sends && has_no_partner(evidence, awaited[index]) ? ", which has not been sent" : "");
    }
    return awaited.size() > most_messages_told
               ? text + " and " + std::to_string(awaited.size() - most_messages_told) + " more"
               : text;
}

// Of the processes that stand at one place, one whose message has gone astray tells the most.
ProcessId most_telling(const Evidence& evidence, const std::vector<ProcessId>& crowd) {
    const Messages& messages = *evidence.trace.messages;
    for (const ProcessId id : crowd) {
        for (const LogId log : {log_of(id, Series::mpi), log_of(id, Series::others)}) {
            for (MessageRef ref{log, 0}; ref.index < messages.logs[log].messages.size(); ++ref.index) {
                if (messages.context(ref).direction() == Direction::send && has_no_partner(evidence, ref)) return id;
            }
        }
    }
    return crowd.front();
}

// Whether its last send cannot be paired, because the start of a record is missing.
bool ends_unpaired(const Evidence& evidence, ProcessId process) {
    const Messages& messages = *evidence.trace.messages;
    const LogId log = log_of(process, Series::mpi);
    MessageRef last{log, static_cast<uint32_t>(messages.logs[log].messages.size())};
    while (last.index-- > 0 && messages.context(last).direction() != Direction::send) continue;
    const uint32_t peer = last ? peer_member(evidence.trace, last) : no_id;
    if (peer == no_id || (*evidence.analysis.pairs)[last].match != Match::unknown) return false;
    const ProcessId receiver = evidence.trace.comms[messages.context(last).comm].members[peer].process;
    return messages.logs[log].unbroken_from > 0 ||
           (receiver != no_id && messages.logs[log_of(receiver, Series::mpi)].unbroken_from > 0);
}

}  // namespace

void tell_of_messages(const Evidence& evidence, const MessageFault& fault, Finding& finding) {
    MessageWording{evidence, fault, finding}.write();
}

void add_messages_of_deadlock(const Evidence& evidence, const Deadlock& deadlock, Finding& finding) {
    const Trace& trace = evidence.trace;
    bool any_send = false, any_receive = false, any_elsewhere = false;
    for (const std::vector<ProcessId>& crowd : deadlock.crowds) {
        const std::vector<Wait> waits = waits_of(trace, crowd.front());
        const bool on_messages = !evidence.blocking_collective(crowd.front()) && !waits.empty();
        any_elsewhere = any_elsewhere || !on_messages;
        for (const WaitTarget& target : on_messages ? waits.front().targets : std::vector<WaitTarget>{}) {
            any_send = any_send || target.kind == WaitKind::send;
            any_receive = any_receive || target.kind == WaitKind::receive;
        }
    }
    if (!any_send && !any_receive) return;
    const auto kind_is = [&](const Comm& comm) { return comm.kind == CommKind::torch_group; };
    const char* const together = std::ranges::any_of(trace.comms, kind_is) ? "batch_isend_irecv"
                                 : std::ranges::count(trace.comms, CommKind::nccl, &Comm::kind) > 0
                                     ? "ncclGroupStart"
                                     : "Sendrecv, or Isend and Irecv";
    finding.help =
        any_elsewhere
            ? "give each send its receive and each receive its send, on the same side of a collective; look for a "
              "skipped one, or a wrong peer, tag or communicator."
            : "look for a skipped message, or a wrong peer, tag or communicator. If all are there, order them so "
              "that each meets its partner, or launch them together with " +
                  std::string{together} + ".";
    for (size_t crowd = 0; trace.messages && crowd < std::min(deadlock.crowds.size(), most_ranks_told); ++crowd) {
        const ProcessId id = most_telling(evidence, deadlock.crowds[crowd]);
        const std::vector<MessageRef> awaited = awaited_messages(trace, id);
        const std::string waits = what_it_awaits(evidence, awaited), sent = what_it_sent(evidence, id, awaited);
        if (!awaited.empty() && !finding.groups[crowd].call)
            finding.groups[crowd].message = shown_message(trace, awaited.front());
        if (waits.empty() && sent.empty()) continue;
        std::string note = "rank " + std::to_string(trace.processes[id].rank) + " " + waits;
        note += waits.empty() || sent.empty() ? sent : ". It " + sent;
        finding.notes.push_back(sentence(note));
        if (const std::string held = what_it_holds_back(evidence, id, awaited); !held.empty())
            finding.notes.back() += " " + sentence(held);
        if (awaited.empty()) continue;
        if (const std::string shortfall = shortfall_of(evidence, awaited.front()); !shortfall.empty())
            finding.notes.back() += " " + shortfall;
        if (const MessageRef dropped = dropped_partner(evidence, awaited.front())) {
            finding.message += " " + sentence(rank_of(trace, dropped) + " dropped the Work of its " +
                                              trace.messages->context(dropped).function +
                                              " without waiting for it, and gloo then never finishes the message");
            finding.notes.push_back("The Work came from " + function_and_site(trace, dropped) + ".");
            finding.help = "keep the Work that isend or irecv returns, and call its wait().";
        }
    }
    const auto is_unpaired = [&](const std::vector<ProcessId>& crowd) {
        return std::ranges::any_of(crowd, [&](ProcessId id) { return ends_unpaired(evidence, id); });
    };
    if (trace.messages && std::ranges::any_of(deadlock.crowds, is_unpaired))
        finding.notes.emplace_back("Too few messages were kept to pair them all. A run with --messages may show more.");
    const auto timed_out = std::ranges::find_if(deadlock.crowds, [&](const std::vector<ProcessId>& crowd) {
        const MessageRef given_up = abandoned_message(trace, crowd.front());
        return given_up && tells_of_timeout(trace.messages->error(given_up)->text);
    });
    if (timed_out != deadlock.crowds.end() && finding.severity == Severity::error) {
        finding.notes.push_back("The wait of rank " + std::to_string(trace.processes[timed_out->front()].rank) +
                                " timed out after " + duration_text(evidence.standing(timed_out->front()).for_ns) +
                                ". A longer timeout would not help.");
    }
}

}  // namespace lockstep
