#include "capture/rerun/feed_client.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <bit>
#include <cstdio>

#include "capture/front/process_recorder.hpp"
#include "capture/payload/reading.hpp"
#include "capture/payload/writing.hpp"

// See feed::breakpoint.
extern "C" [[gnu::noinline, gnu::visibility("default")]] void lockstep_rerun_stops() { asm volatile(""); }

namespace lockstep::capture {
namespace {

using feed::Order;
using feed::Topic;

constexpr int64_t patience_with_polls_ns = 3'000'000'000;
constexpr uint64_t most_input_bytes_shown = uint64_t{256} << 20;

}  // namespace

void FeedClient::fail(std::string_view cause) noexcept {
    std::fflush(nullptr);
    print_line("the rerun cannot go on: " + std::string{cause});
    _exit(2);
}

FeedClient::Strand& FeedClient::own_strand() {
    const uint32_t number = recorder().strand();
    const std::lock_guard lock{mutex_};
    return strands_.try_emplace(number, Strand{number}).first->second;
}

feed::Reply FeedClient::exchange(feed::Question question) try {
    const KeptErrno kept;
    const std::lock_guard lock{mutex_};
    question.process_id = getpid();
    question.definitions = arguments_.take_definitions();
    if (!socket_) {
        positions_ = &feed::map_positions(folder_, question.process_id);
        socket_.emplace(feed::Socket::connect_to(folder_));
    }
    const std::optional<std::string> reply = socket_->send(spool::encode(question)) ? socket_->receive() : std::nullopt;
    if (!reply) fail("lockstep debug has ended");
    auto decoded = spool::decode<feed::Reply>(*reply);
    arguments_.learn(decoded.definitions);
    return decoded;
} catch (const std::exception& error) {
    fail(error.what());
}

void FeedClient::obey(Order order) const {
    if (order == Order::go_on) return;
    const KeptErrno kept;
    // Not all streams: another thread may be reading one.
    std::fflush(stdout);
    if (auto* const debugger = debugger_.load()) {
        debugger();
    } else {
        lockstep_rerun_stops();
    }
    if (order == Order::stop_and_exit) _exit(1);
}

feed::Reply FeedClient::ask(const feed::Question& question) {
    feed::Reply reply = exchange(question);
    obey(reply.order);
    return reply;
}

void FeedClient::end_with(Topic topic, std::string_view text) {
    const Strand& strand = own_strand();
    ask({.topic = topic, .strand = strand.number, .position = strand.position, .text = std::string{text}});
    fail(text);
}

void FeedClient::differ(std::string_view how) noexcept { end_with(Topic::other_course, how); }

void FeedClient::refuse(std::string_view what) noexcept { end_with(Topic::refusal, what); }

void FeedClient::check_unseen_call(const char* name, const void* caller) noexcept {
    Dl_info module{};
    const std::string_view path = dladdr(caller, &module) != 0 ? module.dli_fname : "";
    for (const std::string_view start : {"liblockstep", "libmpi", "mca_"}) {
        if (path.substr(path.rfind('/') + 1).starts_with(start)) return;
    }
    refuse(std::string{name} + ", since the tracer does not see calls through PMPI");
}

void FeedClient::begin(Call call, const spool::Context& context, const Envelope* envelope) noexcept {
    if (!call) fail("the tracer has stopped, or this is a forked child");
    Strand& strand = own_strand();
    feed::Attempt now{.arguments = context.fingerprint, .seq = call.seq, .nesting = context.nesting};
    if (context.comm_end) now.comm = context.comm_end->identity;
    if (envelope != nullptr)
        now.message = {context.label, envelope->peer, envelope->tag, envelope->count, envelope->wildcards};

    std::unique_lock lock{mutex_};
    Order order = Order::go_on;
    if (strand.ahead.empty() || !is_same(now, arguments_.attempt_of(strand.ahead.front().step))) {
        feed::Reply reply = exchange({.strand = strand.number,
                                      .position = strand.position,
                                      .step = arguments_.step_of(now, context.call_site.get())});
        order = reply.order;
        strand.ahead.assign(std::move_iterator{reply.outcomes.begin()}, std::move_iterator{reply.outcomes.end()});
    }
    if (!strand.ahead.empty()) {
        feed::Outcome& outcome = strand.ahead.front();
        open_[call.index] = {strand.number, strand.position++, std::move(outcome.result), outcome.returns};
        if (strand.number < positions_->size()) (*positions_)[strand.number] = strand.position;
        strand.in_vain_since_ns.reset();
        strand.call = call;
        strand.checksums = std::move(outcome.checksums);
        strand.error = std::move(outcome.error);
        strand.returns = outcome.returns;
        strand.ahead.pop_front();
    }
    lock.unlock();
    obey(order);
}

void FeedClient::compare_input(Call call, const Payload& payload, const Region& input) noexcept {
    const Strand& strand = own_strand();
    if (call.index != strand.call.index || strand.checksums.empty() || payload.sent.empty()) return;
    if (payload.sent == strand.checksums) return;
    feed::Question question{Topic::other_input, strand.number, strand.position - 1};
    if (const std::optional<Reading> reading = read_region(input, most_input_bytes_shown))
        question.text.assign(reinterpret_cast<const char*>(reading->data.data()), reading->data.size());
    ask(question);
}

void FeedClient::write_result(Call call, const Region& output) noexcept {
    if (output.buffer == nullptr) return;
    std::unique_lock lock{mutex_};
    const auto found = open_.find(call.index);
    if (found == open_.end()) return;
    const Open& open = found->second;
    lock.unlock();
    if (!open.returns) return end(call);
    const std::string_view result = open.result ? *open.result : std::string_view{};
    if (!write_region(output, std::as_bytes(std::span{result}))) ask({Topic::no_result, open.strand, open.position});
}

void FeedClient::end(Call call) noexcept {
    std::unique_lock lock{mutex_};
    const auto ended = open_.extract(call.index);
    lock.unlock();
    if (ended && !ended.mapped().returns) ask({Topic::no_return, ended.mapped().strand, ended.mapped().position});
}

const Answer* FeedClient::peek(Strand& strand, AnswerKind kind) {
    Answers& answers = strand.answers[kind];
    if (answers.next.empty() && !answers.has_all) {
        std::vector<Answer> more = ask({Topic::answers, strand.number, answers.fetched, kind}).answers;
        answers.fetched += std::ssize(more);
        answers.has_all = more.empty();
        answers.next.assign(std::move_iterator{more.begin()}, std::move_iterator{more.end()});
    }
    return answers.next.empty() ? nullptr : &answers.next.front();
}

Feed::Numbers FeedClient::take(Strand& strand, AnswerKind kind) {
    Answers& answers = strand.answers[kind];
    Numbers numbers = std::move(answers.next.front().numbers);
    answers.next.pop_front();
    answers.misses = 0;
    if (kind != AnswerKind::clock) strand.in_vain_since_ns.reset();
    return numbers;
}

std::optional<Feed::Numbers> FeedClient::answer_if_any(AnswerKind kind) noexcept {
    Strand& strand = own_strand();
    return peek(strand, kind) != nullptr ? std::optional{take(strand, kind)} : std::nullopt;
}

Feed::Numbers FeedClient::answer(AnswerKind kind, std::string_view function) noexcept {
    std::optional<Numbers> numbers = answer_if_any(kind);
    if (!numbers) end_with(Topic::no_answer, function);
    return std::move(*numbers);
}

std::optional<Feed::Numbers> FeedClient::poll(AnswerKind kind, int64_t question, std::string_view function) noexcept {
    Strand& strand = own_strand();
    const Answer* const next = peek(strand, kind);
    if (next != nullptr && strand.answers[kind].misses++ < next->skipped) return std::nullopt;
    if (next != nullptr && next->position <= strand.position && !next->numbers.empty() && next->numbers[0] == question)
        return take(strand, kind);
    // The record does not count a rank's last polls, and a program may poll until a clock of its own runs out.
    const int64_t now = spool::monotonic_ns();
    if (!strand.in_vain_since_ns) strand.in_vain_since_ns = now;
    if (now - *strand.in_vain_since_ns > patience_with_polls_ns) {
        ask({Topic::polls_in_vain, strand.number, strand.position, kind, std::string{function}});
        strand.in_vain_since_ns.reset();
    }
    return std::nullopt;
}

// A program that has been changed may read the clock more often than the job's did, or less.
double FeedClient::time() noexcept {
    Strand& strand = own_strand();
    const int64_t now = spool::monotonic_ns();
    if (strand.time_read_ns == 0) strand.time_read_ns = now;
    for (const Answer* next = nullptr; (next = peek(strand, AnswerKind::clock)) != nullptr;) {
        if (next->position > strand.position) break;
        const bool is_due = next->position == strand.position;
        if (is_due && strand.answers[AnswerKind::clock].misses++ < next->skipped) return strand.time;
        const Numbers numbers = take(strand, AnswerKind::clock);
        if (!numbers.empty()) strand.time = std::bit_cast<double>(numbers.front());
        strand.time_read_ns = now;
        if (is_due) return strand.time;
    }
    return strand.time + static_cast<double>(now - strand.time_read_ns) * 1e-9;
}

}  // namespace lockstep::capture
