#include "capture/mpi/requests.hpp"

#include <algorithm>
#include <mutex>

#include "capture/front/optional_lock.hpp"
#include "capture/mpi/errors.hpp"
#include "capture/mpi/lasting.hpp"
#include "capture/mpi/request_table.hpp"

namespace lockstep::capture {
namespace {

// A program may never wait for messages that were complete at once. Beyond this many, they do not pile up.
constexpr size_t most_requests_kept_apart = 250;

constinit LightMutex table_mutex;
constinit std::atomic<int> table_sharers = 0;
Lasting<RequestTable> lasting_table;
auto& table = lasting_table.value;

[[gnu::always_inline]] inline OptionalLock lock_table() {
    return {table_mutex,
            threads_call.load(std::memory_order_relaxed) || table_sharers.load(std::memory_order_relaxed) > 0};
}

// Null while the request stands for more messages.
[[gnu::always_inline]] inline Request* take_out(RequestTable::Slot& slot, Request& request) {
    if (request.merged > 0) [[unlikely]] {
        --request.merged;
        return nullptr;
    }
    table.remove(slot, request);
    return &request;
}

void add_footprint_of(const Request& request) {
    if (request.known_call) add_footprint(&request, request.known_call->description, request.addresses);
}

void note_shared_handle(Request& request) {
    if (!request.is_collective) return;
    request.shares_handle = true;
    remove_footprint(&request);
}

// Until then, no Wait needs to look.
std::atomic<bool> any_vectors_kept = false;

void check_vectors(Request& request) {
    const bool reported = request.made_detail && request.made_detail->payload.vectors_changed;
    if (!request.vectors || reported || request.shares_handle || !request.vectors->changed(request.vector_places))
        return;
    request.detail().payload.vectors_changed = true;
    host->record_output(request.call, request.detail().payload, {}, {});
}

[[gnu::noinline]] void record_results(Request& request, int code) {
    if (!std::exchange(request.vectors_checked, false)) check_vectors(request);
    if (code != MPI_SUCCESS) return host->fail(request.call, describe_error(code));
    if (!request.made_detail) return;
    auto& [payload, made, made_handle] = *request.made_detail;
    const Description& description = request.known_call->description;
    if (host->settings().payload != PayloadMode::none && !request.shares_handle) {
        const bool input_is_kept = !description.call.in_place || info(description.call.op).flow == Flow::scatter;
        host->record_output(request.call, payload, description.output.region(request.addresses),
                            input_is_kept ? description.input.region(request.addresses) : Region{});
    }
    if (made_handle != MPI_COMM_NULL) bind_handle(made_handle, made);
}

[[gnu::always_inline]] inline void end_collective(Request& request, const Outcome& outcome) {
    remove_footprint(&request);
    if (outcome.code != MPI_SUCCESS || request.vectors || request.made_detail) [[unlikely]]
        record_results(request, outcome.code);
    outcome.waited ? host->exit_with_wait(request.call) : host->exit(request.call);
}

// Isendrecv's status is about its receive, and MPICH 4.0 leaves it unset.
[[gnu::cold, gnu::noinline]] void end_both_messages(Request& request, Outcome outcome) {
    request.second_message->end({outcome.code, nullptr, outcome.waited, outcome.by_chance});
    outcome.status = nullptr;
    request.message.end(outcome);
}

[[gnu::always_inline]] inline void end_messages(Request& request, Outcome outcome, bool certain) {
    outcome.by_chance = outcome.by_chance || !certain;
    request.second_message ? end_both_messages(request, outcome) : request.message.end(outcome);
}

[[gnu::always_inline]] inline void settle(MpiThread& thread, MPI_Request handle, const MPI_Request* place,
                                          const Outcome& outcome, bool released) {
    Request* finished = nullptr;
    Request* taken = nullptr;
    {
        const OptionalLock locked = lock_table();
        RequestTable::Slot& slot = table.slot_of(handle);
        const auto [request, certain] = RequestTable::find(slot, place);
        if (request == nullptr) [[unlikely]]
            return;
        if (released && !request->persistent) [[likely]]
            taken = take_out(slot, *request);
        if (std::exchange(request->active, false)) [[likely]] {
            if (request->is_collective) {
                finished = request;
            } else {
                end_messages(*request, outcome, certain);
            }
        }
    }
    if (finished != nullptr && finished->known_call) end_collective(*finished, outcome);
    if (taken != nullptr) Recycle{&thread}(taken);
}

// Open MPI and MPICH have a standing request for the sends that were complete at once. To know it saves a look-up.
[[gnu::always_inline]] inline bool stands_for_complete([[maybe_unused]] MPI_Request handle) {
#ifdef OPEN_MPI
    static const void* const empty = host->mpi_symbol("ompi_request_empty");
    return handle == empty;
#elif defined(LOCKSTEP_STANDARD_ABI)
    return false;
#else
    constexpr uint32_t built_in = 1;
    return static_cast<uint32_t>(handle) >> 30 == built_in;
#endif
}

// The caller has the table to itself.
[[gnu::always_inline]] inline bool find_targets(std::span<const MPI_Request> handles, const MPI_Request* places,
                                                PendingTargets& pending) {
    size_t count = 0;
    bool all_known = true, any_complete = false;
    for (uint32_t index = 0; index < handles.size(); ++index) {
        MPI_Request handle = handles[index];
        if (handle == MPI_REQUEST_NULL) continue;
        if (stands_for_complete(handle)) {
            any_complete = true;
            continue;
        }
        const Request* const request = table.find(handle, places + index).request;
        all_known = all_known && request != nullptr;
        if (request == nullptr || !request->active) continue;
        if (request->message) {
            pending.sources[count] = {index, true};
            request->message.describe(pending.targets[count++]);
            // It may be done, and MPI does not tell.
            all_known = all_known && !request->second_message;
        } else if (request->known_call && request->known_call->comm) {
            // Not every library can tell the status of a persistent collective.
            pending.sources[count] = {index, !request->persistent};
            pending.targets[count++] = {.kind = WaitKind::collective,
                                        .comm_end = request->known_call->comm->comm_end.get(),
                                        .call = request->call};
        } else {
            all_known = false;
        }
    }
    pending.count = count;
    // A wait for such requests alone is still shown, since their messages name the call that waited for them.
    return all_known && !(any_complete && count == 0);
}

// Calls that are complete at once may share a handle, and then no Wait can be told to be for this one.
[[gnu::noinline]] void keep_result_at_once(Request& request, MPI_Request handle) {
    int is_complete = 0;
    if (request.known_call->comm && request.known_call->comm->members->size() == 1)
        PMPI_Request_get_status(handle, &is_complete, MPI_STATUS_IGNORE);
    if (is_complete == 0) return;
    host->record_output(request.call, request.detail().payload,
                        request.known_call->description.output.region(request.addresses), {});
}

// A message whose handle comes again is over. If the handle is in the same place, no Wait can be told to be for it.
Request* request_to_merge(Request* newest, const MPI_Request* place) {
    constexpr int most_tries = 4;
    const bool crowded = table.size() > most_requests_kept_apart;
    for (int tries = 0; tries < most_tries && newest != nullptr; ++tries, newest = newest->older) {
        if (!newest->is_collective && !newest->persistent && (newest->place == place || crowded)) return newest;
    }
    return nullptr;
}

// The request has just been added behind others with its handle.
[[gnu::noinline]] void share_handle(MpiThread& thread, RequestTable::Slot& slot, Request& request) {
    note_shared_handle(request);
    note_shared_handle(*request.older);
    Request* const merged = request.is_collective ? nullptr : request_to_merge(request.older, request.place);
    if (merged == nullptr) return;
    if (merged->active) end_messages(*merged, {}, false);
    request.merged = merged->merged + 1;
    table.remove(slot, *merged);
    Recycle{&thread}(merged);
}

}  // namespace

void add_request(const MPI_Request* handle, RequestPtr& request, bool persistent) {
    if (request->is_collective && request->call.keeps_data && !persistent) [[unlikely]]
        keep_result_at_once(*request, *handle);
    const OptionalLock locked = lock_table();
    table.make_room();
    Request& added = *request.release();
    added.place = handle;
    added.persistent = persistent;
    added.merged = 0;
    // A request to MPI_PROC_NULL is known, and never active.
    added.active = !persistent && (added.is_collective || added.message);
    if (added.is_collective) {
        if (added.vectors) any_vectors_kept.store(true, std::memory_order_relaxed);
        if (!persistent) add_footprint_of(added);
    }
    RequestTable::Slot& slot = table.slot_of(*handle);
    table.add(slot, *handle, added);
    if (added.older != nullptr && !persistent) [[unlikely]]
        share_handle(*request.get_deleter().thread, slot, added);
}

void start_request(const Invocation& invocation, const MPI_Request* handle) {
    Request* request = nullptr;
    {
        const OptionalLock locked = lock_table();
        request = table.find(*handle, handle).request;
        if (request == nullptr || !request->persistent) return;
        request->active = request->is_collective || request->message;
        if (request->message) return request->message.post(invocation, known_wait(invocation));
    }
    if (!request->known_call) return;
    remove_footprint(request);
    CollectiveDetail& detail = request->detail();
    Description description = request->known_call->description;
    description.call.form = Form::persistent_start;
    description.call.overlaps_pending = overlaps_pending(description, request->addresses);
    KnownCall& started = mpi_thread(invocation).calls.of(invocation, detail.made, std::move(description));
    request->known_call = Shared<KnownCall>::again(started);
    request->call = started.prepared ? host->enter_at(*started.prepared, invocation.ticks) : Call{};
    detail.payload = {};
    check_vectors(*request);
    if (host->settings().payload != PayloadMode::none)
        host->record_input(request->call, detail.payload, started.description.input.region(request->addresses));
    add_footprint_of(*request);
}

void check_vectors_before_wait(std::span<const MPI_Request> handles) {
    if (!any_vectors_kept.load(std::memory_order_relaxed)) return;
    for (const MPI_Request& handle : handles) {
        Request* const request = [&] {
            const OptionalLock locked = lock_table();
            Request* const found = table.find(handle, &handle).request;
            return found != nullptr && found->active && found->vectors ? found : nullptr;
        }();
        if (request == nullptr) continue;
        check_vectors(*request);
        request->vectors_checked = true;
    }
}

void complete_request(MpiThread& thread, MPI_Request handle, const MPI_Request* place, const Outcome& outcome) {
    complete_requests(thread, {&handle, 1}, place, outcome, outcome.came_last ? 0 : 1);
}

void complete_requests(MpiThread& thread, std::span<const MPI_Request> handles, const MPI_Request* places,
                       const Outcome& outcome, uint32_t last) {
    for (uint32_t index = 0; index < handles.size(); ++index) {
        if (handles[index] == MPI_REQUEST_NULL) continue;
        if (last == no_id) last = index;
        settle(thread, handles[index], places + index,
               {outcome.code, outcome.status != nullptr ? outcome.status + index : nullptr, outcome.waited,
                outcome.by_chance, index == last, outcome.is_a_guess},
               true);
    }
}

void note_request_done(MpiThread& thread, MPI_Request handle, const MPI_Status* status) {
    settle(thread, handle, nullptr, {.status = status, .by_chance = true, .came_last = true}, false);
}

void cancel_request(const MPI_Request* place) {
    const OptionalLock locked = lock_table();
    Request* const request = table.find(*place, place).request;
    if (request != nullptr && request->active && request->message) request->message.note_cancelling();
}

void free_request(MpiThread& thread, const MPI_Request* place) {
    const OptionalLock locked = lock_table();
    RequestTable::Slot& slot = table.slot_of(*place);
    Request* const request = RequestTable::find(slot, place).request;
    if (request == nullptr) return;
    if (request->is_collective) remove_footprint(request);
    if (request->second_message) request->second_message->release();
    request->message.release();
    if (take_out(slot, *request) != nullptr) Recycle{&thread}(request);
}

bool list_targets(std::span<const MPI_Request> handles, PendingTargets& pending) {
    const OptionalLock locked = lock_table();
    return find_targets(handles, handles.data(), pending);
}

bool list_targets(std::span<const MPI_Request> handles, const MPI_Request* places,
                  const std::function<void(const Awaited&)>& add) {
    PendingTargets pending;
    pending.make_room(handles.size());
    const std::lock_guard lock{table_mutex};
    const bool all_known = find_targets(handles, places, pending);
    std::for_each_n(pending.targets.begin(), pending.count, add);
    return all_known;
}

RequestsShared::RequestsShared() { ++table_sharers; }
RequestsShared::~RequestsShared() { --table_sharers; }

}  // namespace lockstep::capture
