#include "capture/mpi/requests.hpp"

#include <algorithm>
#include <mutex>

#include "capture/mpi/errors.hpp"
#include "capture/mpi/lasting.hpp"
#include "capture/mpi/request_table.hpp"

namespace lockstep::capture {
namespace {

struct Footprint {
    const CollectiveRequest* owner;
    ByteRange read;
    ByteRange written;
};

// With thousands of unfinished calls, comparing each with all would take quadratic time.
constexpr size_t most_footprints = 256;
// A program may never wait for messages that were complete at once. Beyond this many, they do not pile up.
constexpr size_t most_requests_kept_apart = 250;

struct Table {
    std::mutex mutex;
    std::atomic<int> sharers = 0;
    RequestTable requests;
    std::vector<Footprint> footprints;

    [[nodiscard]] std::unique_lock<std::mutex> lock() {
        const bool needed = threads_call.load(std::memory_order_relaxed) || sharers.load(std::memory_order_relaxed) > 0;
        return needed ? std::unique_lock{mutex} : std::unique_lock<std::mutex>{};
    }
    Request& add(const MPI_Request* place, bool persistent) {
        Request& request = requests.add(*place, place);
        request.persistent = persistent;
        request.active = !persistent;
        request.merged = 0;
        return request;
    }
    // The request stays while it stands for more messages.
    void drop(MPI_Request handle, Request& request) {
        if (request.merged == 0) return requests.remove(handle, request);
        --request.merged;
    }
    void add_footprint(const CollectiveRequest& request) {
        if (!request.known_call) return;
        const Description& call = request.known_call->description;
        const Footprint footprint{&request, call.input.certain_range(request.addresses),
                                  call.output.certain_range(request.addresses)};
        if (footprint.read.empty() && footprint.written.empty()) return;
        if (footprints.size() == most_footprints) footprints.erase(footprints.begin());
        footprints.push_back(footprint);
        unfinished_collectives = footprints.size();
    }
    void remove_footprint(const CollectiveRequest* request) {
        if (request == nullptr) return;
        std::erase_if(footprints, [&](const Footprint& footprint) { return footprint.owner == request; });
        unfinished_collectives = footprints.size();
    }
    void note_shared_handle(const Request& request) {
        if (!request.collective) return;
        request.collective->shares_handle = true;
        remove_footprint(request.collective.get());
    }
};
Lasting<Table> lasting_table;
auto& table = lasting_table.value;

// Until then, no Wait needs to look.
std::atomic<bool> any_vectors_kept = false;

void check_vectors(CollectiveRequest& request) {
    if (request.payload.vectors_changed || request.shares_handle || !request.vectors.changed()) return;
    request.payload.vectors_changed = true;
    host->record_output(request.call, request.payload, {}, {});
}

void record_completion(CollectiveRequest& request, int code, bool waited) {
    if (!request.known_call) return;
    if (!std::exchange(request.vectors_checked, false)) check_vectors(request);
    const Description& description = request.known_call->description;
    if (code != MPI_SUCCESS) {
        host->fail(request.call, describe_error(code));
    } else if (host->settings().payload != PayloadMode::none && !request.shares_handle) {
        const bool input_is_kept = !description.call.in_place || info(description.call.op).flow == Flow::scatter;
        host->record_output(request.call, request.payload, description.output.region(request.addresses),
                            input_is_kept ? description.input.region(request.addresses) : Region{});
    }
    if (waited) {
        host->exit_after_wait(request.call);
    } else {
        host->exit(request.call);
    }
    if (request.made_handle != MPI_COMM_NULL && code == MPI_SUCCESS) bind_handle(request.made_handle, request.made);
}

// Isendrecv's status is about its receive, and MPICH 4.0 leaves it unset.
[[gnu::always_inline]] inline void end_messages(Request& request, const Outcome& outcome, bool certain) {
    if (request.second_message) [[unlikely]]
        request.second_message->end({outcome.code, nullptr, outcome.waited, outcome.by_chance || !certain});
    request.message.end({outcome.code, request.second_message ? nullptr : outcome.status, outcome.waited,
                         outcome.by_chance || !certain, outcome.came_last, outcome.is_a_guess});
}

void release_messages(Request& request) {
    if (request.second_message) request.second_message->release();
    request.message.release();
}

[[gnu::always_inline]] inline void settle(MPI_Request handle, const MPI_Request* place, const Outcome& outcome,
                                          bool released) {
    std::unique_ptr<CollectiveRequest> taken;
    CollectiveRequest* finished = nullptr;
    {
        const auto lock = table.lock();
        const auto [request, certain] = table.requests.find(handle, place);
        if (request == nullptr) return;
        if (std::exchange(request->active, false)) {
            finished = request->collective.get();
            end_messages(*request, outcome, certain);
        }
        if (finished != nullptr) table.remove_footprint(finished);
        if (released && !request->persistent) {
            taken = std::move(request->collective);
            table.drop(handle, *request);
        }
    }
    if (finished != nullptr) record_completion(*finished, outcome.code, outcome.waited);
}

// Open MPI and MPICH have a standing request for the sends that were complete at once. To know it saves a look-up.
bool stands_for_complete([[maybe_unused]] MPI_Request handle) {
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
inline bool find_targets(std::span<const MPI_Request> handles, const MPI_Request* places, PendingTargets& pending) {
    pending.targets.clear();
    pending.sources.clear();
    const auto add = [&](uint32_t index, bool can_be_polled) -> Awaited& {
        PendingTargets::Source& source = pending.sources.emplace_back();
        source.handle = handles[index];
        source.index = index;
        source.can_be_polled = can_be_polled;
        return pending.targets.emplace_back();
    };
    bool all_known = true, any_complete = false;
    for (uint32_t index = 0; index < handles.size(); ++index) {
        MPI_Request handle = handles[index];
        if (handle == MPI_REQUEST_NULL) continue;
        if (stands_for_complete(handle)) {
            any_complete = true;
            continue;
        }
        const Request* const request = table.requests.find(handle, places + index).request;
        all_known = all_known && request != nullptr;
        if (request == nullptr || !request->active) continue;
        if (request->message) {
            request->message.describe(add(index, true));
            // It may be done, and MPI does not tell.
            all_known = all_known && !request->second_message;
        } else if (const KnownCall* known_call = request->collective ? request->collective->known_call.get() : nullptr;
                   known_call != nullptr && known_call->comm) {
            // Not every library can tell the status of a persistent collective.
            add(index, !request->persistent) = {.kind = WaitKind::collective,
                                                .comm_end = known_call->comm->comm_end.get(),
                                                .call = request->collective->call};
        } else {
            all_known = false;
        }
    }
    // A wait for such requests alone is still shown, since their messages name the call that waited for them.
    return all_known && !(any_complete && pending.targets.empty());
}

// A message whose handle comes again is over. If the handle is in the same place, no Wait can be told to be for it.
Request* request_to_share(Request* newest, const MPI_Request* place) {
    constexpr int most_tries = 4;
    const bool crowded = table.requests.size() > most_requests_kept_apart;
    for (int tries = 0; tries < most_tries && newest != nullptr; ++tries, newest = newest->older) {
        if (!newest->collective && !newest->persistent && (newest->place == place || crowded)) return newest;
    }
    return nullptr;
}

}  // namespace

void add_request(const MPI_Request* handle, std::unique_ptr<CollectiveRequest> collective, bool persistent) {
    const auto lock = table.lock();
    if (!collective->vectors.empty()) any_vectors_kept = true;
    if (!persistent) table.add_footprint(*collective);
    Request& request = table.add(handle, persistent);
    request.collective = std::move(collective);
    if (persistent || request.older == nullptr) return;
    table.note_shared_handle(request);
    table.note_shared_handle(*request.older);
}

void add_request(const MPI_Request* handle, PendingMessage& message, PendingMessage* second, bool persistent) {
    const auto lock = table.lock();
    Request* const newest = persistent ? nullptr : table.requests.newest(*handle);
    Request* request = request_to_share(newest, handle);
    if (newest != nullptr) table.note_shared_handle(*newest);
    if (request != nullptr) {
        if (request->active) end_messages(*request, {}, false);
        request->place = handle;
        request->second_message.reset();
        ++request->merged;
    } else {
        request = &table.add(handle, persistent);
    }
    // A request to MPI_PROC_NULL is known, and never active.
    const bool has_second = second != nullptr && *second;
    request->active = !persistent && (message || has_second);
    if (has_second && message) request->second_message = std::make_unique<PendingMessage>(std::move(*second));
    request->message = std::move(has_second && !message ? *second : message);
}

void start_request(const Invocation& invocation, const MPI_Request* handle) {
    auto lock = table.lock();
    Request* const entry = table.requests.find(*handle, handle).request;
    if (entry == nullptr || !entry->persistent) return;
    entry->active = entry->collective || entry->message;
    if (entry->message) return entry->message.post(known_wait(invocation));
    CollectiveRequest* request = entry->collective.get();
    if (request == nullptr || !request->known_call) return;
    table.remove_footprint(request);
    lock = {};

    Description description = request->known_call->description;
    description.call.form = Form::persistent_start;
    description.call.overlaps_pending = overlaps_pending(description, request->addresses);
    request->known_call = known_call_for(invocation, request->made, std::move(description)).shared_from_this();
    request->call = request->known_call->prepared ? host->enter(*request->known_call->prepared) : Call{};
    request->payload = {};
    check_vectors(*request);
    if (host->settings().payload != PayloadMode::none) {
        host->record_input(request->call, request->payload,
                           request->known_call->description.input.region(request->addresses));
    }
    lock = table.lock();
    table.add_footprint(*request);
}

void check_vectors_before_wait(std::span<const MPI_Request> handles) {
    if (!any_vectors_kept.load(std::memory_order_relaxed)) return;
    for (const MPI_Request& handle : handles) {
        auto lock = table.lock();
        const Request* const entry = table.requests.find(handle, &handle).request;
        CollectiveRequest* const request = entry != nullptr && entry->active ? entry->collective.get() : nullptr;
        lock = {};
        if (request == nullptr) continue;
        check_vectors(*request);
        request->vectors_checked = true;
    }
}

void complete_request(MPI_Request handle, const MPI_Request* place, const Outcome& outcome) {
    settle(handle, place, outcome, true);
}

void note_request_done(MPI_Request handle, const MPI_Status* status) {
    settle(handle, nullptr, {.status = status, .by_chance = true, .came_last = true}, false);
}

void cancel_request(const MPI_Request* place) {
    const auto lock = table.lock();
    Request* const request = table.requests.find(*place, place).request;
    if (request != nullptr && request->active) request->message.note_cancelling();
}

void free_request(const MPI_Request* place) {
    const auto lock = table.lock();
    Request* const request = table.requests.find(*place, place).request;
    if (request == nullptr) return;
    table.remove_footprint(request->collective.get());
    release_messages(*request);
    table.drop(*place, *request);
}

bool list_targets(std::span<const MPI_Request> handles, PendingTargets& pending) {
    const auto lock = table.lock();
    return find_targets(handles, handles.data(), pending);
}

bool list_targets(std::span<const MPI_Request> handles, const MPI_Request* places,
                  const std::function<void(const Awaited&)>& add) {
    const std::lock_guard lock{table.mutex};
    PendingTargets pending;
    const bool all_known = find_targets(handles, places, pending);
    std::ranges::for_each(pending.targets, add);
    return all_known;
}

RequestsShared::RequestsShared() { ++table.sharers; }
RequestsShared::~RequestsShared() { --table.sharers; }

bool overlaps_unfinished_collective(const Description& call, Addresses at) {
    const ByteRange read = call.input.certain_range(at);
    const ByteRange written = call.output.certain_range(at);
    const auto lock = table.lock();
    return std::ranges::any_of(table.footprints, [&](const Footprint& other) {
        return written.overlaps(other.read) || written.overlaps(other.written) || read.overlaps(other.written);
    });
}

}  // namespace lockstep::capture
