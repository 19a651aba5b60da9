#include "capture/mpi/requests.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include "capture/mpi/errors.hpp"
#include "capture/mpi/lasting.hpp"

namespace lockstep::capture {
namespace {

struct Entry {
    Request request;
    const MPI_Request* call_site = nullptr;  // where the program got the handle
    uint64_t merged = 0;                     // earlier messages that this entry also stands for
};

struct Footprint {
    const CollectiveRequest* owner;
    ByteRange read;
    ByteRange written;
};

// With thousands of unfinished calls, comparing each with all would take quadratic time.
constexpr size_t most_footprints = 256;
constexpr size_t most_spare_nodes = 64;
constexpr int most_tries = 16;
constexpr int most_messages_per_handle = 4;

// Requests that are complete at once may share a handle. Equal keys keep the order in which they came.
using Entries = std::multimap<Word, Entry>;

struct Table {
    std::mutex mutex;
    Entries entries;
    std::vector<Entries::node_type> spare_nodes;
    std::vector<Footprint> footprints;

    // Among requests with one handle: the one from this place, else the oldest collective, else the oldest.
    Entries::iterator find(MPI_Request handle, const MPI_Request* call_site) {
        auto best = entries.end();
        auto entry = entries.lower_bound(to_word(handle));
        for (int tries = 0; tries < most_tries && entry != entries.end() && entry->first == to_word(handle); ++tries) {
            if (entry->second.call_site == call_site) return entry;
            if (best == entries.end() || (entry->second.request.collective && !best->second.request.collective)) {
                best = entry;
            }
            ++entry;
        }
        return best;
    }
    // A message whose handle comes again is over, though the program may never wait for it. So that such messages do
    // not pile up, a new one takes the entry of one from the same place, or of any if the handle has several.
    Entry* entry_to_share(Entries::iterator after, MPI_Request handle, const MPI_Request* call_site) {
        int messages = 0;
        for (int tries = 0; tries < most_tries && after != entries.begin(); ++tries) {
            if ((--after)->first != to_word(handle)) break;
            Entry& entry = after->second;
            if (entry.request.collective || entry.request.persistent) continue;
            if (entry.call_site == call_site || ++messages == most_messages_per_handle) return &entry;
        }
        return nullptr;
    }
    // False if the entry stands for more messages, and so must stay.
    static bool drop_one(Entry& entry) {
        if (entry.merged == 0) return true;
        --entry.merged;
        return false;
    }
    Request take(Entries::iterator entry) {
        Request request = std::move(entry->second.request);
        Entries::node_type node = entries.extract(entry);
        if (spare_nodes.size() < most_spare_nodes) spare_nodes.push_back(std::move(node));
        return request;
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
    // Only the newest request with this handle can have been alone until now. False if there is none.
    bool note_shared_handle(Entries::iterator after, MPI_Request handle, const Request& newcomer) {
        if (after == entries.begin() || std::prev(after)->first != to_word(handle)) return false;
        for (CollectiveRequest* request :
             {std::prev(after)->second.request.collective.get(), newcomer.collective.get()}) {
            if (request == nullptr) continue;
            request->shares_handle = true;
            remove_footprint(request);
        }
        return true;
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

void settle(MPI_Request handle, const MPI_Request* call_site, int code, bool waited, bool released) {
    Request taken;
    CollectiveRequest* finished = nullptr;
    {
        const std::lock_guard lock{table.mutex};
        const auto entry = table.find(handle, call_site);
        if (entry == table.entries.end()) return;
        Request& request = entry->second.request;
        if (std::exchange(request.active, false)) finished = request.collective.get();
        table.remove_footprint(finished);
        if (released && !request.persistent && Table::drop_one(entry->second)) taken = table.take(entry);
    }
    if (finished != nullptr) record_completion(*finished, code, waited);
}

template <typename Visit>
bool visit_targets(std::span<const MPI_Request> handles, const MPI_Request* call_sites, const Visit& visit) {
    bool all_known = true;
    const std::lock_guard lock{table.mutex};
    for (const MPI_Request& handle : handles) {
        if (handle == MPI_REQUEST_NULL) continue;
        const auto entry = table.find(handle, call_sites + (&handle - handles.data()));
        if (entry == table.entries.end()) {
            all_known = false;
            continue;
        }
        const Request& request = entry->second.request;
        if (!request.active) continue;
        if (!request.collective) {
            visit({handle, request.message});
        } else if (const KnownCall* known_call = request.collective->known_call.get();
                   known_call != nullptr && known_call->comm) {
            const Awaited call{.kind = WaitKind::collective,
                               .comm_end = known_call->comm->comm_end.get(),
                               .call = request.collective->call};
            // Not every library can tell the status of a persistent collective.
            visit({handle, call, !request.persistent});
        } else {
            all_known = false;
        }
    }
    return all_known;
}

}  // namespace

void add_request(const MPI_Request* handle, Request request) {
    const std::lock_guard lock{table.mutex};
    if (request.collective && !request.collective->vectors.empty()) any_vectors_kept = true;
    if (request.collective && request.active) table.add_footprint(*request.collective);
    const auto after = table.entries.upper_bound(to_word(*handle));
    const bool handle_is_known = !request.persistent && table.note_shared_handle(after, *handle, request);
    if (Entry* shared =
            handle_is_known && !request.collective ? table.entry_to_share(after, *handle, handle) : nullptr) {
        *shared = {std::move(request), handle, shared->merged + 1};
        return;
    }
    if (table.spare_nodes.empty()) {
        table.entries.emplace_hint(after, to_word(*handle), Entry{std::move(request), handle});
        return;
    }
    Entries::node_type node = std::move(table.spare_nodes.back());
    table.spare_nodes.pop_back();
    node.key() = to_word(*handle);
    node.mapped() = {std::move(request), handle};
    table.entries.insert(after, std::move(node));
}

void start_request(const Invocation& invocation, const MPI_Request* handle) {
    std::unique_lock lock{table.mutex};
    const auto entry = table.find(*handle, handle);
    if (entry == table.entries.end() || !entry->second.request.persistent) return;
    entry->second.request.active = true;
    CollectiveRequest* request = entry->second.request.collective.get();
    if (request == nullptr || !request->known_call) return;
    table.remove_footprint(request);
    lock.unlock();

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
    lock.lock();
    table.add_footprint(*request);
}

void check_vectors_before_wait(std::span<const MPI_Request> handles) {
    if (!any_vectors_kept.load(std::memory_order_relaxed)) return;
    for (const MPI_Request& handle : handles) {
        std::unique_lock lock{table.mutex};
        const auto entry = table.find(handle, &handle);
        if (entry == table.entries.end() || !entry->second.request.active) continue;
        CollectiveRequest* const request = entry->second.request.collective.get();
        lock.unlock();
        if (request == nullptr) continue;
        check_vectors(*request);
        request->vectors_checked = true;
    }
}

void complete_request(MPI_Request handle, const MPI_Request* call_site, int code, bool waited) {
    settle(handle, call_site, code, waited, true);
}

void note_request_done(MPI_Request handle) { settle(handle, nullptr, MPI_SUCCESS, false, false); }

void free_request(MPI_Request handle, const MPI_Request* call_site) {
    const std::lock_guard lock{table.mutex};
    const auto entry = table.find(handle, call_site);
    if (entry == table.entries.end()) return;
    table.remove_footprint(entry->second.request.collective.get());
    if (Table::drop_one(entry->second)) table.take(entry);
}

bool list_targets(std::span<const MPI_Request> handles, std::vector<PendingTarget>& targets) {
    return visit_targets(handles, handles.data(), [&](const PendingTarget& pending) { targets.push_back(pending); });
}

bool list_targets(std::span<const MPI_Request> handles, const MPI_Request* call_sites,
                  const std::function<void(const Awaited&)>& add) {
    return visit_targets(handles, call_sites, [&](const PendingTarget& pending) { add(pending.target); });
}

bool overlaps_unfinished_collective(const Description& call, Addresses at) {
    const ByteRange read = call.input.certain_range(at);
    const ByteRange written = call.output.certain_range(at);
    const std::lock_guard lock{table.mutex};
    return std::ranges::any_of(table.footprints, [&](const Footprint& other) {
        return written.overlaps(other.read) || written.overlaps(other.written) || read.overlaps(other.written);
    });
}

}  // namespace lockstep::capture
