#include "debug/record.hpp"

#include <algorithm>
#include <tuple>

#include "analysis/call_fields.hpp"
#include "analysis/checker/checked_run.hpp"
#include "analysis/message_fields.hpp"

namespace lockstep::debug {
namespace {

// A launch is the whole process's, and comes before it is known whether threads may call.
std::pair<AnswerKind, uint32_t> shelf_of(AnswerKind kind, uint32_t strand) {
    return {kind, kind == AnswerKind::mpi_launch || kind == AnswerKind::torch_launch ? 0 : strand};
}

std::vector<Step> steps_of(const Trace& trace, ProcessId id) {
    std::vector<Step> steps;
    const Process& process = trace.processes[id];
    for (CallRef call{id, 0}; call.index < process.calls.size(); ++call.index) steps.push_back({.call = call});
    const auto comes_earlier = [&](Step left, Step right) {
        const auto order_of = [&](Step step) {
            if (step.call) return std::tuple{process.number_of(step.call.index), 1, int64_t{0}};
            const Message& message = (*trace.messages)[step.message];
            return std::tuple{message.next_call, 0, message.enter_ns};
        };
        return order_of(left) < order_of(right);
    };
    for (uint32_t series = 0; trace.messages && series < series_count; ++series) {
        const LogId log = log_of(id, static_cast<Series>(series));
        std::vector<Step> messages;
        for (MessageRef ref{log, 0}; ref.index < trace.messages->logs[log].messages.size(); ++ref.index)
            messages.push_back({.message = ref});
        // A merge keeps each list's own order, even where rounded times disagree with it.
        const std::vector<Step> others = std::exchange(steps, {});
        std::ranges::merge(others, messages, std::back_inserter(steps), comes_earlier);
    }
    return steps;
}

}  // namespace

Record::Record(const TraceFile& file, ProcessId id)
    : file_{file}, id_{id}, trace_{file.run().all_of(id)}, steps_{steps_of(trace_, id)} {
    for (size_t place = 0; place < steps_.size(); ++place) strands_[strand(steps_[place])].push_back(place);
    for (Answer& answer : file.read_answers(id))
        answers_[shelf_of(answer.kind, answer.strand)].push_back(std::move(answer));
}

std::vector<uint32_t> Record::strands() const {
    std::vector<uint32_t> numbers;
    numbers.reserve(strands_.size());
    for (const auto& [number, places] : strands_) numbers.push_back(number);
    return numbers;
}

uint32_t Record::strand(Step step) const {
    const uint32_t thread =
        step.call ? trace_.context(step.call).thread : trace_.messages->context(step.message).thread;
    return strand_of(thread, process().threads_call);
}

std::optional<size_t> Record::find(uint32_t strand, int64_t position) const {
    const auto found = strands_.find(strand);
    if (found == strands_.end() || position < 0 || position >= std::ssize(found->second)) return std::nullopt;
    return found->second[position];
}

std::span<const Answer> Record::answers(AnswerKind kind, uint32_t strand) const {
    const auto found = answers_.find(shelf_of(kind, strand));
    return found != answers_.end() ? found->second : std::span<const Answer>{};
}

const Fingerprint& Record::arguments(Step step) const {
    return step.call ? trace_.fingerprint(step.call) : trace_.messages->context(step.message).arguments;
}

Attempt Record::attempt(Step step) const {
    const auto identity = [&](CommId comm) {
        return comm != no_id ? std::optional{trace_.comms[comm].identity} : std::nullopt;
    };
    if (step.call) {
        const CallContext& context = trace_.context(step.call);
        return {trace_.fingerprint(step.call), identity(context.comm), trace_.seq(step.call), context.nesting};
    }
    const Message& message = (*trace_.messages)[step.message];
    const MessageContext& context = trace_.messages->context(step.message);
    const auto wildcards = static_cast<uint8_t>(message.flags & (Message::any_peer | Message::any_tag));
    return {context.arguments, identity(context.comm), no_seq, context.nesting,
            feed::Address{context.function, message.peer, message.tag, message.count, wildcards}};
}

const Payload* Record::payload(Step step) const {
    if (!step.call) return trace_.messages->payload(step.message);
    const CallDetail* const detail = trace_.detail(step.call);
    return detail != nullptr && detail->payload ? &*detail->payload : nullptr;
}

const CallError* Record::error(Step step) const {
    if (!step.call) return trace_.messages->error(step.message);
    const CallDetail* const detail = trace_.detail(step.call);
    return detail != nullptr && detail->error ? &*detail->error : nullptr;
}

bool Record::has_ended(Step step) const {
    return step.call ? trace_.exit_ns(step.call).has_value() : !may_yet_end((*trace_.messages)[step.message].state);
}

std::string Record::name(Step step) const {
    return step.call ? call_name_and_site(trace_, step.call) : function_and_site(trace_, step.message);
}

std::string Record::extent_text() const {
    const int64_t calls = process().calls.size(), messages = std::ssize(steps_) - calls;
    return counted(calls, "call") + (messages > 0 ? " and " + counted(messages, "message") : "");
}

}  // namespace lockstep::debug
