// Shows what each thread is blocked on, for as long as it is.
#include "capture/front/process_recorder.hpp"

namespace lockstep::capture {
namespace {

[[gnu::always_inline]] inline void add_target(spool::WaitSlot& slot, const Awaited& target) {
    slot.add(target.kind, target.peer, target.tag,
             target.comm_end != nullptr ? target.comm_end->spooled.get() : nullptr, target.call.index);
}

// A wait that goes on with fewer targets keeps its beginning.
[[gnu::always_inline]] inline void show_blocked(spool::Writer& spool, ThreadLog& log, const Blocked& wait,
                                                std::string_view function, const spool::CallSite* site,
                                                uint64_t ticks) noexcept {
    LastWait& last = log.last_wait;
    if (last.since_ticks == 0 || last.until_ticks != 0) {
        last = {wait.call != nullptr ? &wait.call->context : nullptr, ticks != 0 ? ticks : spool.ticks()};
        log.time.arrive(spool, site != nullptr ? site->identity : 0, last.since_ticks);
    }
    if (log.wait_slot == nullptr) [[unlikely]] {
        log.wait_slot = spool.take_wait_slot(log.number);
        if (log.wait_slot == nullptr) return;
    }
    spool::WaitSlot& slot = *log.wait_slot;
    spool.describe_wait(slot, function, site);
    for (const Awaited& target : wait.targets) add_target(slot, target);
    slot.begin(last.since_ticks, wait.any, wait.incomplete);
}

}  // namespace

void ProcessRecorder::begin_wait(const Blocked& wait) noexcept {
    begin_wait_at(wait, wait.since_post && this_thread.log != nullptr ? this_thread.log->time.left() : 0);
}

void ProcessRecorder::begin_wait_at(const Blocked& wait, uint64_t ticks) noexcept {
    if (!recording()) return;
    if (wait.call == nullptr || this_thread.log == nullptr) return show_unprepared(wait, ticks);
    show_blocked(*writer(), *this_thread.log, wait, {wait.call->function.data(), wait.call->function.size()},
                 wait.call->context.call_site.get(), ticks);
}

[[gnu::noinline]] void ProcessRecorder::show_unprepared(const Blocked& wait, uint64_t ticks) noexcept {
    safely([&] { show_blocked(*writer(), thread_log(), wait, wait.function, call_site_of(wait.caller).get(), ticks); });
}

void ProcessRecorder::end_wait() noexcept {
    ThreadLog* const log = this_thread.log;
    if (log == nullptr) return;
    if (!recording()) {
        log->last_wait = {};
        return;
    }
    log->time.leave(log->last_wait.until_ticks = writer()->ticks());
    if (log->wait_slot != nullptr) log->wait_slot->end();
}

void ProcessRecorder::exit_with_wait(Call call) noexcept {
    ThreadLog* const log = this_thread.log;
    if (!call || log == nullptr || log->last_wait.until_ticks == 0 || feed_ != nullptr) return exit(call);
    spool::Writer& spool = *writer();
    spool.waited(call.index, log->last_wait.since_ticks);
    spool.exit(call.index, log->last_wait.until_ticks);
    log->time.forget_polls();
}

void ProcessRecorder::exit_after_wait(Call call) noexcept {
    const ThreadLog* log = this_thread.log;
    if (call && log != nullptr && log->last_wait.since_ticks != 0)
        writer()->waited(call.index, log->last_wait.since_ticks);
    exit(call);
}

spool::WaitSlot* ProcessRecorder::show_wait(const Blocked& wait, uint32_t thread,
                                            const spool::CallSite* site) noexcept {
    spool::WaitSlot* const slot = recording() ? writer()->take_wait_slot(thread) : nullptr;
    if (slot == nullptr) return nullptr;
    writer()->describe_wait(*slot, wait.function, site);
    for (const Awaited& target : wait.targets) add_target(*slot, target);
    slot->begin(writer()->ticks(), wait.any, wait.incomplete);
    return slot;
}

void ProcessRecorder::offer_targets(const LateTargets& targets) noexcept {
    const ThreadLog* log = this_thread.log;
    if (log == nullptr || log->wait_slot == nullptr || !recording()) return;
    safely([&] {
        const std::lock_guard lock{offers_mutex_};
        offers_.push_back({&targets, log->wait_slot, log->wait_slot->since()});
    });
}

void ProcessRecorder::withdraw_targets(const LateTargets& targets) noexcept {
    const std::lock_guard lock{offers_mutex_};
    std::erase_if(offers_, [&](const Offer& offer) { return offer.targets == &targets; });
}

// The wait counts as incomplete until the last target is in. A tick more shows readers that it has changed.
void ProcessRecorder::list_offered_targets() noexcept {
    const std::lock_guard lock{offers_mutex_};
    for (const Offer& offer : offers_) {
        if (offer.slot->since() != offer.since_ticks) continue;
        const bool all_known = offer.targets->list([&](const Awaited& target) { add_target(*offer.slot, target); });
        offer.slot->begin(offer.since_ticks + 1, /*any=*/true, /*incomplete=*/!all_known);
    }
    offers_.clear();
}

}  // namespace lockstep::capture
