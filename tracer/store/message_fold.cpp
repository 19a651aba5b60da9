#include "store/message_fold.hpp"

#include <algorithm>

#include "store/chunk.hpp"

namespace lockstep::store {
namespace {

constexpr size_t most_held_messages = 1 << 14;
// A tail changes wholly many times a second, so it is folded only once its process has paused for this long.
constexpr int64_t least_pause_ns = 200'000'000;

}  // namespace

MessageFold::MessageFold(Database& database, ProcessId process, const spool::Reader& reader, Bookmark& mark,
                         Position position)
    : database_{database}, process_{process}, reader_{reader}, mark_{mark}, position_{std::move(position)} {}

bool MessageFold::has_context(int64_t number) {
    const auto [known, added] = contexts_.try_emplace(number);
    if (added) {
        known->second =
            database_.number("SELECT 1 FROM contexts WHERE process = ? AND number = ?", {process_, number}).has_value();
    }
    return known->second;
}

void MessageFold::add(Series series, MessageNumber number, Message message) {
    const CallNumber end_call = position_.end_call();
    const auto call_number = [&](int64_t entered) {
        return std::clamp<int64_t>(entered, mark_.calls_lost, mark_.calls_lost + end_call) - mark_.calls_lost;
    };
    // Its description went with a segment that was overwritten, and so the message is lost too.
    if (!has_context(message.context)) return;
    if (message.wait_context != no_context && !has_context(message.wait_context)) message.wait_context = no_context;
    if (message.state == MessageState::open) message.exit_ns = no_time;
    for (int64_t* const time : {&message.enter_ns, &message.exit_ns, &message.wait_ns}) {
        if (*time != no_time) *time = position_.time_of(static_cast<uint64_t>(*time));
    }
    if (message.enter_ns == no_time) throw Damage{"a message has no time"};
    message.next_call = call_number(message.next_call);
    message.calls_before_end = call_number(message.calls_before_end);

    Pending& pending = pending_[static_cast<size_t>(series)];
    const MessageNumber end = pending.first + std::ssize(pending.held);
    if (!pending.held.empty() && (number > end || (number == end && pending.held.size() == most_held_messages)))
        write(series);
    if (pending.held.empty()) pending.first = number;
    if (number < pending.first) {
        pending.late.insert_or_assign(number, message);
    } else if (number == pending.first + std::ssize(pending.held)) {
        pending.held.push_back(message);
    } else if (Message& held = pending.held[number - pending.first]; may_yet_end(held.state)) {
        held = message;
    }
}

void MessageFold::take(const spool::MessageBatch& batch) {
    seen_[static_cast<size_t>(batch.series)] = true;
    MessageNumber number = batch.first;
    for (const Message& message : batch.messages) add(batch.series, number++, message);
}

void MessageFold::write(Series series) {
    Pending& pending = pending_[static_cast<size_t>(series)];
    if (pending.held.empty()) return;
    MessageTable messages = table(series);
    messages.store(pending.first, std::exchange(pending.held, {}));
    for (auto late = pending.late.begin(); late != pending.late.end();) {
        const MessageNumber first = late->first;
        std::vector<Message> run;
        for (; late != pending.late.end() && late->first == first + std::ssize(run); ++late)
            run.push_back(late->second);
        messages.store(first, run);
    }
    pending.late.clear();
}

bool MessageFold::is_worth_reading(const spool::MessageArea::Glance& glance) const {
    const bool goes_on = reader_.liveness() == spool::Liveness::alive && reader_.ending().kind == EndKind::running;
    return reader_.identity().messages.keeps_all || !goes_on ||
           reader_.last_seen_ns() - position_.time_of(glance.last_ticks) >= least_pause_ns;
}

void MessageFold::take_ring() {
    const spool::MessageArea::Glance glance = reader_.glance_at_messages();
    ring_is_read_ = glance.stamp == mark_.ring.value;
    seen_[static_cast<size_t>(Series::mpi)] |= glance.stamp != 0;
    if (ring_is_read_ || !is_worth_reading(glance)) return;
    const std::optional<spool::MessageArea::Content> ring = reader_.latest_messages();
    if (!ring) return;
    const MessageNumber end = ring->first + std::ssize(ring->messages);
    MessageNumber number = ring->first;
    if (reader_.identity().messages.keeps_all) {
        write(Series::mpi);
        // The messages in between have gone into the log since that was read.
        if (number > table(Series::mpi).state().numbers.end() && reader_.liveness() != spool::Liveness::gone &&
            reader_.log_has_grown())
            return;
    } else {
        number = std::max(number, end - tail_messages);
    }
    for (; number < end; ++number) {
        const Message& message = ring->messages[number - ring->first];
        // The calls and contexts that it names have gone into the log since that was read.
        const bool is_ahead =
            std::max(message.next_call, message.calls_before_end) > mark_.calls_lost + position_.end_call() ||
            std::max(message.context, message.wait_context) >= mark_.next_context;
        if (is_ahead && reader_.liveness() != spool::Liveness::gone) return;
        add(Series::mpi, number, message);
    }
    mark_.ring = {glance.stamp};
    mark_.ring_calls = ring->calls_entered;
    ring_is_read_ = true;
}

void MessageFold::flush(bool log_is_read) {
    for (const Series series : {Series::mpi, Series::others}) {
        write(series);
        const bool is_mpi = series == Series::mpi;
        const bool keeps_all = !is_mpi || reader_.identity().messages.keeps_all;
        const bool is_read = log_is_read && (!is_mpi || ring_is_read_);
        const bool ring_is_old =
            is_mpi && mark_.ring_calls && *mark_.ring_calls < mark_.calls_lost + position_.end_call();
        const bool more_comes = keeps_all && !is_read && (!log_is_read || reader_.liveness() == spool::Liveness::alive);
        const Freshness freshness = more_comes                ? Freshness::behind
                                    : is_read && !ring_is_old ? Freshness::current
                                                              : Freshness::stale;
        mark_.has_messages |= seen_[static_cast<size_t>(series)];
        if (mark_.has_messages) table(series).set_state(keeps_all, freshness);
    }
}

}  // namespace lockstep::store
