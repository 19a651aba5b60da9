// The calls that start, complete and free requests.
#include <algorithm>
#include <utility>

#include "capture/mpi/errors.hpp"
#include "capture/mpi/requests.hpp"
#include "capture/mpi/waiting.hpp"

namespace lockstep::capture {
namespace {

enum class Blocking : uint8_t { never, until_all, until_any };

// A wait for any of many requests usually ends at once, so its targets are looked up only if it lasts.
class OfferedTargets final : public LateTargets {
public:
    OfferedTargets(std::span<const MPI_Request> handles, const MPI_Request* places)
        : handles_{handles}, places_{places} {
        host->offer_targets(*this);
    }
    ~OfferedTargets() { host->withdraw_targets(*this); }
    OfferedTargets(const OfferedTargets&) = delete;
    OfferedTargets& operator=(const OfferedTargets&) = delete;

    bool list(const std::function<void(const Awaited&)>& add) const override {
        return list_targets(handles_, places_, add);
    }

private:
    RequestsShared shared_;
    std::span<const MPI_Request> handles_;
    const MPI_Request* places_;
};

// One Wait or Test. It remembers the handles, which MPI overwrites.
class Completion {
public:
    // MPI fills in `status_count` statuses, at the argument with this position.
    Completion(Invocation& invocation, int count, const MPI_Request* places, Blocking blocks, size_t status_position,
               int status_count)
        : in_call_{mpi_thread(invocation), {}},
          scratch_{take_scratch(in_call_.thread())},
          places_{places},
          by_chance_{blocks == Blocking::never || (blocks == Blocking::until_any && count > 1)} {
        scratch_.handles.assign(places, places + (places != nullptr ? std::max(count, 0) : 0));
        if (std::ssize(scratch_.statuses) <= status_count) scratch_.statuses.resize(status_count + 1);
        statuses_ = with_status(invocation, status_position, scratch_.statuses.data());
        if (blocks == Blocking::never) {
            code_ = poll(invocation);
        } else {
            wait(invocation, blocks);
        }
    }
    ~Completion() { --in_call_.thread().completion_depth; }
    Completion(const Completion&) = delete;
    Completion& operator=(const Completion&) = delete;

    [[nodiscard]] bool succeeded() const { return code_ == MPI_SUCCESS; }

    // Its status is at `position`.
    void complete(int index, int position) {
        if (index < 0 || std::cmp_greater_equal(index, scratch_.handles.size())) return;
        complete(index, MPI_SUCCESS, statuses_ != nullptr ? &statuses_[position] : nullptr);
    }
    void complete_all() {
        // Testall does not tell which request the earlier polls were for.
        last_is_a_guess_ = !waited_ && scratch_.handles.size() > 1;
        for (int index = 0; index < std::ssize(scratch_.handles); ++index) complete(index, index);
    }
    // After an error the outputs mean little, but the requests that are over have been set to null.
    int finish(bool has_status_for_each) {
        for (int index = 0; !succeeded() && index < std::ssize(scratch_.handles); ++index) {
            const bool only_one = scratch_.handles.size() == 1;
            const bool in_status = has_status_for_each && statuses_ != nullptr && code_ == MPI_ERR_IN_STATUS;
            const int code = in_status ? statuses_[index].MPI_ERROR : code_;
            const bool is_over =
                in_status ? code != MPI_ERR_PENDING : places_[index] != scratch_.handles[index] || only_one;
            const bool status_tells = in_status || (only_one && statuses_ != nullptr);
            if (is_over) complete(index, code, status_tells ? &statuses_[index] : nullptr);
        }
        return code_;
    }

private:
    static CompletionScratch& take_scratch(MpiThread& thread) {
        if (thread.completion_scratch.size() == thread.completion_depth)
            thread.completion_scratch.push_back(std::make_unique<CompletionScratch>());
        return *thread.completion_scratch[thread.completion_depth++];
    }

    void complete(int index, int code, const MPI_Status* status) {
        MPI_Request handle = scratch_.handles[index];
        if (handle == MPI_REQUEST_NULL) return;
        if (last_ == no_id) last_ = index;
        complete_request(handle, &places_[index],
                         {code, status, waited_, by_chance_, std::cmp_equal(index, last_), last_is_a_guess_});
    }

    void wait(const Invocation& invocation, Blocking blocks) {
        call_ = known_wait(invocation);
        if (blocks == Blocking::until_any && scratch_.handles.size() > most_listed_at_once) {
            wait_for_any_of_many(invocation);
        } else {
            if (blocks == Blocking::until_all) check_vectors_before_wait({places_, scratch_.handles.size()});
            show_targets(blocks);
            code_ = invocation.forward();
        }
        waited_ = waiting_.end();
        if (by_chance_) host->note_chance();
    }

    [[gnu::noinline]] void wait_for_any_of_many(const Invocation& invocation) {
        waiting_.show({.any = true, .incomplete = true, .call = call_});
        const OfferedTargets offered{scratch_.handles, places_};
        code_ = invocation.forward();
    }

    void show(bool any, bool incomplete) {
        waiting_.show({.any = any, .incomplete = incomplete, .targets = scratch_.pending.targets, .call = call_});
    }

    // Drops the requests that are over, without completing them, until one is left. False if MPI reports an error.
    bool drop_finished() {
        const ErrorsReturn tolerant;
        auto& [targets, sources] = scratch_.pending;
        // Sends are usually posted last and over first.
        for (size_t position = sources.size(); position-- > 0 && sources.size() > 1;) {
            int done = 0;
            if (sources[position].can_be_polled &&
                PMPI_Request_get_status(sources[position].handle, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS)
                return false;
            if (done == 0) continue;
            if (position + 1 < sources.size()) {
                sources[position] = sources.back();
                targets[position] = targets.back();
            }
            sources.pop_back();
            targets.pop_back();
        }
        return true;
    }

    void show_targets(Blocking blocks) {
        const std::vector<Awaited>& targets = scratch_.pending.targets;
        const bool incomplete = !list_targets({places_, scratch_.handles.size()}, scratch_.pending);
        if (targets.empty() && !incomplete) return;
        show(blocks == Blocking::until_any, incomplete);
        if (targets.empty() || blocks != Blocking::until_all) return;
        // A peer whose message has come is no longer waited for, and must not be drawn into a deadlock or blamed for
        // the time. Waitall does not tell, so the polling that it would do is done here until one request is left.
        const auto is_message = [](const Awaited& each) { return each.kind != WaitKind::collective; };
        size_t shown = targets.size();
        for (size_t polls = 1; targets.size() > 1 && std::ranges::any_of(targets, is_message) && drop_finished();
             ++polls) {
            if (targets.size() == shown || polls % polls_per_update != 0) continue;
            show(false, incomplete);
            shown = targets.size();
        }
        if (targets.size() != shown) show(false, incomplete);
        last_ = scratch_.pending.sources[0].index;
        if (targets.size() == 1) in_call_.thread().current_call = targets[0].call.index;
    }

    static constexpr size_t polls_per_update = 64;
    static constexpr size_t most_listed_at_once = 4;

    InCall in_call_;
    CompletionScratch& scratch_;
    Waiting waiting_;
    Prepared* call_ = nullptr;
    const MPI_Request* places_;
    const MPI_Status* statuses_ = nullptr;
    uint32_t last_ = no_id;  // the request that the call waited for longest
    bool last_is_a_guess_ = false;
    bool by_chance_;
    bool waited_ = false;
    int code_ = MPI_SUCCESS;
};

template <size_t status_position>
int wait_all(Invocation& invocation, int count, const MPI_Request* requests) {
    Completion completion{invocation, count, requests, Blocking::until_all, status_position, count};
    if (completion.succeeded()) completion.complete_all();
    return completion.finish(true);
}

template <size_t status_position>
int test_all(Invocation& invocation, int count, const MPI_Request* requests, const int* done) {
    Completion completion{invocation, count, requests, Blocking::never, status_position, count};
    if (completion.succeeded() && *done != 0) completion.complete_all();
    return completion.finish(true);
}

int wait(Invocation& invocation, const MPI_Request* request) { return wait_all<1>(invocation, 1, request); }

int test(Invocation& invocation, const MPI_Request* request, const int* done) {
    return test_all<2>(invocation, 1, request, done);
}

// The index is MPI_UNDEFINED if nothing was completed.
template <Blocking blocks>
int complete_any(Invocation& invocation, int count, const MPI_Request* requests, const int* index) {
    Completion completion{invocation, count, requests, blocks, blocks == Blocking::never ? 4 : 3, 1};
    if (completion.succeeded()) completion.complete(*index, 0);
    return completion.finish(false);
}

template <Blocking blocks>
int complete_some(Invocation& invocation, int count, const MPI_Request* requests, const int* done, const int* indexes) {
    Completion completion{invocation, count, requests, blocks, 4, count};
    for (int position = 0; completion.succeeded() && position < *done; ++position) {
        completion.complete(indexes[position], position);
    }
    return completion.finish(false);
}

int get_status(Invocation& invocation, MPI_Request request, const int* done) {
    MPI_Status own;
    const MPI_Status* const status = with_status(invocation, 2, &own);
    const int code = poll(invocation);
    if (code == MPI_SUCCESS && *done != 0) note_request_done(request, status);
    return code;
}

// MPI 4.1 asks about many at once. The statuses that it fills in are the argument at `position`.
struct Inquiry {
    Inquiry(Invocation& invocation, int count, size_t position)
        : own(std::max(count, 1)), statuses{with_status(invocation, position, own.data())}, code{poll(invocation)} {}

    std::vector<MPI_Status> own;
    const MPI_Status* statuses;
    int code;
};

int get_status_all(Invocation& invocation, int count, const MPI_Request* requests, const int* done) {
    const Inquiry inquiry{invocation, count, 3};
    for (int index = 0; inquiry.code == MPI_SUCCESS && *done != 0 && index < count; ++index)
        note_request_done(requests[index], &inquiry.statuses[index]);
    return inquiry.code;
}

int get_status_any(Invocation& invocation, int /*count*/, const MPI_Request* requests, const int* index,
                   const int* done) {
    const Inquiry inquiry{invocation, 1, 4};
    if (inquiry.code == MPI_SUCCESS && *done != 0 && *index != MPI_UNDEFINED)
        note_request_done(requests[*index], inquiry.statuses);
    return inquiry.code;
}

int get_status_some(Invocation& invocation, int count, const MPI_Request* requests, const int* done,
                    const int* indexes) {
    const Inquiry inquiry{invocation, count, 4};
    for (int position = 0; inquiry.code == MPI_SUCCESS && position < *done; ++position)
        note_request_done(requests[indexes[position]], &inquiry.statuses[position]);
    return inquiry.code;
}

int cancel(Invocation& invocation, const MPI_Request* request) {
    if (request != nullptr) cancel_request(request);
    return invocation.forward();
}

int release(Invocation& invocation, const MPI_Request* request) {
    if (request != nullptr) free_request(request);
    return invocation.forward();
}

int start_all(Invocation& invocation, int count, const MPI_Request* requests) {
    for (int index = 0; requests != nullptr && index < count; ++index) start_request(invocation, &requests[index]);
    return invocation.forward();
}

int start(Invocation& invocation, const MPI_Request* request) { return start_all(invocation, 1, request); }

constexpr HookRow rows[] = {
    {.handler = handle<wait>, .name = "Wait", .needs_path = true},
    {.handler = handle<wait_all<2>>, .name = "Waitall", .needs_path = true},
    {.handler = handle<complete_any<Blocking::until_any>>, .name = "Waitany", .needs_path = true},
    {.handler = handle<complete_some<Blocking::until_any>>, .name = "Waitsome", .needs_path = true},
    {.handler = handle<test>, .name = "Test"},
    {.handler = handle<test_all<3>>, .name = "Testall"},
    {.handler = handle<complete_any<Blocking::never>>, .name = "Testany"},
    {.handler = handle<complete_some<Blocking::never>>, .name = "Testsome"},
    {.handler = handle<get_status>, .name = "Request_get_status"},
    {.handler = handle<get_status_all>, .name = "Request_get_status_all"},
    {.handler = handle<get_status_any>, .name = "Request_get_status_any"},
    {.handler = handle<get_status_some>, .name = "Request_get_status_some"},
    {.handler = handle<cancel>, .name = "Cancel"},
    {.handler = handle<release>, .name = "Request_free"},
    {.handler = handle<start>, .name = "Start", .needs_path = true},
    {.handler = handle<start_all>, .name = "Startall", .needs_path = true},
};

}  // namespace

void attach_completion_hooks() { attach(rows); }

}  // namespace lockstep::capture
