#include "replay/planner/messages.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/checks/messages.hpp"
#include "analysis/message_fields.hpp"
#include "analysis/messages/faults.hpp"
#include "model/back_ends.hpp"
#include "model/error.hpp"
#include "model/hash.hpp"
#include "replay/planner/arguments.hpp"

namespace lockstep::replay {
namespace {

// Both MPIs take the tags below this, on any network.
constexpr int64_t tag_limit = 1 << 23;

// Either is false for a message that lacks it.
struct Ends {
    MessageRef send;
    MessageRef receive;
};

// The messages of a process that come after its first selected call, and before its last.
struct Window {
    CallNumber first = INT64_MAX;
    CallNumber last = -1;
};

SendMode mode_of(const MessageContext& context) {
    if (context.is_buffered()) return SendMode::buffered;
    return is_synchronous(context) ? SendMode::synchronous : SendMode::standard;
}

bool is_blocking(const MessageContext& context) {
    return !context.function.starts_with('I') && !context.function.starts_with('i') &&
           !context.function.ends_with("_init");
}

// A matched probe has no datatype until its receive, and a log may lack anything.
bool is_described(const Buffer& buffer) {
    return buffer.type && buffer.type->dtype != Dtype::unknown && buffer.count != unknown_count;
}

class MessageCopier {
public:
    MessageCopier(const MessageSource& source, Communicators& comms, Draft& draft)
        : trace_{source.trace},
          scope_{source.scope},
          source_{source},
          comms_{comms},
          draft_{draft},
          windows_(trace_.processes.size()) {}

    void run() {
        find_windows();
        if (trace_.messages) messages().for_each([&](MessageRef ref) { used_tags_.insert(messages()[ref].tag); });
        for (const Finding* const finding : scope_.findings) {
            // With its cause fixed, a consequence is gone.
            if (!source_.request.fixed || finding->follows == 0) add_messages_of(*finding);
        }
        if (!trace_.messages) return;
        messages().for_each([&](MessageRef ref) { add_if_selected(ref); });
        describe();
    }

private:
    [[nodiscard]] const Messages& messages() const { return *trace_.messages; }
    [[nodiscard]] MessageRef partner_of(MessageRef ref) const {
        return source_.analysis.pairs ? source_.analysis.pairs->partner(ref) : MessageRef{};
    }
    [[nodiscard]] bool sends(MessageRef ref) const { return messages().context(ref).direction() == Direction::send; }
    [[nodiscard]] Ends ends_of(MessageRef ref) const {
        return sends(ref) ? Ends{ref, partner_of(ref)} : Ends{partner_of(ref), ref};
    }

    void find_windows() {
        for (const Collective& collective : draft_.plan.collectives) {
            for (const Call& call : collective.calls) {
                if (!call.origin) continue;
                const CallNumber number = trace_.processes[call.origin.process].number_of(call.origin.index);
                Window& window = windows_[call.origin.process];
                window = {std::min(window.first, number), std::max(window.last, number)};
            }
        }
        for (ProcessId id = 0; id < windows_.size() && source_.request.selection.all; ++id) {
            if (trace_.processes[id].world == scope_.world) windows_[id] = {-1, INT64_MAX};
        }
    }

    [[nodiscard]] bool is_selected(MessageRef ref) const {
        const Window& window = windows_[ref.process()];
        return messages()[ref].next_call > window.first && messages()[ref].next_call <= window.last;
    }

    // Null if there is no reason.
    [[nodiscard]] const char* why_left_out(MessageRef ref) const {
        const MessageRef partner = partner_of(ref);
        if (messages()[ref].state == MessageState::cancelled) return "cancelled";
        if (messages().context(ref).nesting == Nesting::part ||
            (partner && messages().context(partner).nesting == Nesting::part)) {
            return "inside another call";
        }
        if (!partner || taken_.contains(partner)) return "without a certain partner in the trace";
        return is_selected(partner) ? nullptr : "with a partner outside the selection";
    }

    void add_if_selected(MessageRef ref) {
        if (!is_selected(ref) || taken_.contains(ref)) return;
        if (const char* const reason = why_left_out(ref)) {
            ++left_out_[reason];
        } else if (sends(ref)) {
            add(ends_of(ref));
        }
    }

    void add_messages_of(const Finding& finding) {
        if (finding.kind == Kind::deadlock) return add_messages_of_deadlock(finding);
        const std::vector<MessageRef> named = messages_named_by(finding);
        const bool is_pair = finding.kind == Kind::message_mismatch || finding.kind == Kind::payload_mismatch;
        if (is_pair && named.size() == 2) return add_for(finding, {named[0], named[1]});
        for (const MessageRef ref : named) {
            const bool needs_no_partner =
                finding.kind == Kind::message_mismatch || finding.kind == Kind::invalid_argument;
            if (needs_no_partner || partner_of(ref)) {
                add_for(finding, ends_of(ref));
            } else if (&finding == scope_.finding) {
                throw Error{
                    fmt::format("the trace no longer shows the partners of the messages of finding {}; record "
                                "the job with --messages",
                                finding.id)};
            }
        }
    }

    [[nodiscard]] std::vector<MessageRef> messages_named_by(const Finding& finding) const {
        std::vector<MessageRef> named;
        for (const RankGroup& group : finding.groups) {
            if (!group.message) continue;
            const MessageRef ref = message_at(trace_, {group.message->log, group.message->number});
            if (!ref) return {};
            named.push_back(ref);
        }
        for (const Hold& hold : scope_.cycle) {
            if (hold.message && &finding == scope_.finding) named.push_back(hold.message);
        }
        return named;
    }

    // A group's message is only the first of its first rank.
    void add_messages_of_deadlock(const Finding& finding) {
        for (ProcessId id = 0; id < trace_.processes.size(); ++id) {
            const Process& process = trace_.processes[id];
            const auto group = std::ranges::find_if(finding.groups, [&](const RankGroup& each) {
                return std::ranges::binary_search(each.ranks, process.rank);
            });
            if (process.world != finding.world || group == finding.groups.end() || group->call) continue;
            const std::vector<MessageRef> awaited = awaited_messages(trace_, id);
            for (const MessageRef ref : awaited) add_for(finding, ends_of(ref));
            if (awaited.empty() && !process.waits.empty() && !process.waits[0].targets.empty()) {
                add_stand_in(finding, id, process.waits[0].targets[0]);
            }
        }
    }

    // A probe is no message, and older traces have none.
    void add_stand_in(const Finding& finding, ProcessId process, const WaitTarget& target) {
        if (target.kind == WaitKind::collective || target.comm == no_id || !trace_.comms[target.comm].matchable) return;
        const std::vector<Member>& members = trace_.comms[target.comm].members;
        const auto own = std::ranges::find(members, process, &Member::process);
        const auto peer = std::ranges::find(members, target.peer, &Member::world_rank);
        if (own == members.end()) return;
        const uint32_t id = comms_.copy_of(target.comm);
        const PlannedComm& comm = draft_.plan.comms[id];
        const Call absent{.rank = comm.ranks[own - members.begin()]};
        Collective message{.comm = id,
                           .calls = {absent, absent},
                           .fault = finding.kind,
                           .focus = &finding == scope_.finding,
                           .is_message = true};
        Call& end = message.calls[target.kind == WaitKind::send ? sending_end : receiving_end];
        end.passed = draft_.intern(arguments_for(Api::mpi, {.count = 0, .type = basic_datatype(Dtype::byte)}));
        end.envelope = {.mode = SendMode::synchronous, .was_blocking = true};
        if (target.tag >= 0) end.envelope.tag = tag_for(target.tag);
        if (target.peer != unknown_rank && peer != members.end()) {
            end.envelope.peer = local_rank(comm.seat(static_cast<int32_t>(peer - members.begin())));
        }
        draft_.plan.collectives.push_back(std::move(message));
        draft_.note("An empty message stands in for a probe, or for a send or receive that the trace does not hold.");
    }

    void add_for(const Finding& finding, Ends ends) {
        if (taken_.contains(ends.send) || taken_.contains(ends.receive)) return;
        for (const MessageRef ref : {ends.send, ends.receive}) {
            if (ref) taken_.insert(ref);
        }
        if (finding.kind == Kind::message_mismatch && ends.send && ends.receive)
            mismatches_.emplace_back(&finding, ends);
        Collective& message = add(ends);
        message.focus = &finding == scope_.finding;
        const bool is_stuck = finding.kind == Kind::deadlock;
        if (is_stuck || finding.kind == Kind::possible_deadlock || finding.kind == Kind::invalid_argument) {
            message.fault = finding.kind;
        }
        // Whether a send waits for its receive depends on its size and on the library. NCCL's and gloo's always do.
        const bool must_wait = is_stuck ? !ends.receive || series_of(ends.receive.log) == Series::others
                                        : finding.kind == Kind::possible_deadlock && message.focus;
        SendMode& mode = message.calls[sending_end].envelope.mode;
        if (ends.send && must_wait && mode == SendMode::standard) {
            mode = SendMode::synchronous;
            draft_.note("The sends of the deadlock were made synchronous, since any send may wait for its receive.");
        }
    }

    Collective& add(Ends ends) {
        const MessageRef any = ends.send ? ends.send : ends.receive;
        const CommId comm = messages().context(any).comm;
        Collective message{
            .comm = comm != no_id ? comms_.copy_of(comm)
                                  : comms_.null_communicator(trace_.processes[any.process()].rank, "MPI_COMM_NULL"),
            .is_message = true};
        const PlannedComm& planned = draft_.plan.comms[message.comm];
        const Call absent{.rank = planned.ranks[messages().context(any).member]};
        message.calls = {ends.send ? copy_end(ends.send, ends.receive, planned) : absent,
                         ends.receive ? copy_end(ends.receive, ends.send, planned) : absent};
        if (ends.send && ends.receive) find_odd_end(ends);
        return draft_.plan.collectives.emplace_back(std::move(message));
    }

    Call copy_end(MessageRef ref, MessageRef other, const PlannedComm& comm) {
        const Message& message = messages()[ref];
        const MessageContext& context = messages().context(ref);
        const Payload* const payload = messages().payload(ref);
        Call end{.rank = comm.ranks[context.member],
                 .passed = arguments_of(ref, other),
                 .site = context.site == no_id ? no_id : source_.sites.at({context.site, context.stack}),
                 .changes_input = payload != nullptr && payload->input_changed,
                 .envelope = {.mode = mode_of(context), .was_blocking = is_blocking(context)},
                 .message = ref};
        if (other) {
            end.envelope.peer = local_rank(comm.seat(static_cast<int32_t>(messages().context(other).member)));
        } else if (message.knows_peer()) {
            end.envelope.peer = message.peer;
        }
        if (!message.knows_tag()) {
            if (other) end.envelope.tag = tag_for(messages()[other].tag);
        } else {
            end.envelope.tag =
                context.arguments.flaw.empty() ? tag_for(message.tag) : static_cast<int32_t>(message.tag);
        }
        if (message.has(Message::any_peer) || message.has(Message::any_tag)) had_wildcard_ = had_wildcard_ || other;
        return end;
    }

    Fingerprint arguments_for(Api api, Buffer buffer) {
        return runnable({.op = Op::bcast, .form = Form::nonblocking, .api = api, .root = 0, .send = std::move(buffer)},
                        Seat{0, 2}, draft_);
    }

    uint32_t arguments_of(MessageRef ref, MessageRef other) {
        const Fingerprint& recorded = messages().context(ref).arguments;
        Buffer buffer = messages().buffer(ref);
        if (recorded.flaw.empty() && !is_described(buffer)) {
            if (other && is_described(messages().buffer(other))) return arguments_of(other, {});
            if (!buffer.type && back_end_of(recorded).has_mpi_arguments)
                buffer = {.count = 0, .type = basic_datatype(Dtype::byte)};
        }
        const auto [entry, is_new] =
            arguments_.try_emplace(hash_of(ref.log, messages()[ref].context, buffer.count), no_id);
        if (is_new) entry->second = draft_.intern(arguments_for(recorded.api, std::move(buffer)));
        return entry->second;
    }

    int32_t tag_for(int64_t tag) {
        if (tag >= 0 && tag < tag_limit && tag != own_tag) return static_cast<int32_t>(tag);
        const auto [entry, is_new] = new_tags_.try_emplace(tag);
        if (!is_new) return entry->second;
        while (used_tags_.contains(spare_tag_)) ++spare_tag_;
        draft_.note("Tags that not every MPI takes, or that the replay needs itself, were replaced by unused ones.");
        return entry->second = spare_tag_++;
    }

    // A finding stands for all messages between its two lines.
    void find_odd_end(Ends ends) {
        const auto same_line = [&](MessageRef one, MessageRef other) {
            return messages().context(one).site == messages().context(other).site;
        };
        for (const auto& [finding, example] : mismatches_) {
            if (!same_line(ends.send, example.send) || !same_line(ends.receive, example.receive)) continue;
            const bool sender =
                std::ranges::binary_search(finding->suspects, trace_.processes[ends.send.process()].rank);
            const bool receiver =
                std::ranges::binary_search(finding->suspects, trace_.processes[ends.receive.process()].rank);
            if (sender == receiver) continue;
            draft_.odd_ends[static_cast<uint32_t>(draft_.plan.collectives.size())] =
                sender ? sending_end : receiving_end;
        }
    }

    void describe() {
        if (had_wildcard_) draft_.note("Receives with a wildcard name the rank and the tag that they had matched.");
        std::string reasons;
        for (const auto& [reason, count] : left_out_) {
            reasons += fmt::format("{}{} {}", reasons.empty() ? "" : ", ", count, reason);
        }
        if (!reasons.empty()) draft_.note("Sends and receives left out: " + reasons + ".");

        int64_t absent = 0;
        for (LogId id = 0; id < messages().logs.size(); ++id) {
            const MessageLog& log = messages().logs[id];
            const Window& window = windows_[process_of(id)];
            const int64_t missing = log.numbers.end() - log.numbers.size();
            if (missing == 0 || window.first >= window.last) continue;
            // The last run of numbers is unbroken, and those that are missing lie before it.
            const Message& oldest = log.messages[log.index_of(log.numbers.runs().back().first)];
            if (oldest.next_call > window.first) absent += missing;
        }
        if (absent == 0) return;
        draft_.note(
            fmt::format("Only the latest sends and receives were replayed, and not the run's {} earlier ones. "
                        "Without --messages, a trace keeps {} for each rank under MPI.",
                        absent, tail_messages));
    }

    const Trace& trace_;
    const Scope& scope_;
    const MessageSource& source_;
    Communicators& comms_;
    Draft& draft_;
    std::vector<Window> windows_;  // by ProcessId
    std::set<MessageRef> taken_;   // for findings
    std::vector<std::pair<const Finding*, Ends>> mismatches_;
    std::unordered_map<uint64_t, uint32_t> arguments_;  // by a hash of the context and the count
    std::set<int64_t> used_tags_;
    std::map<int64_t, int32_t> new_tags_;
    int32_t spare_tag_ = own_tag + 1;
    std::map<std::string_view, int64_t> left_out_;
    bool had_wildcard_ = false;
};

}  // namespace

void add_messages(const MessageSource& source, Communicators& comms, Draft& draft) {
    MessageCopier{source, comms, draft}.run();
}

}  // namespace lockstep::replay
