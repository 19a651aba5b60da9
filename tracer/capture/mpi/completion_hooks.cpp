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
    OfferedTargets(std::span<const MPI_Request> handles, const MPI_Request* call_sites)
        : handles_{handles}, call_sites_{call_sites} {
        host->offer_targets(*this);
    }
    ~OfferedTargets() { host->withdraw_targets(*this); }
    OfferedTargets(const OfferedTargets&) = delete;
    OfferedTargets& operator=(const OfferedTargets&) = delete;

    bool list(const std::function<void(const Awaited&)>& add) const override {
        return list_targets(handles_, call_sites_, add);
    }

private:
    std::span<const MPI_Request> handles_;
    const MPI_Request* call_sites_;
};

// One Wait or Test. It remembers the handles, which MPI overwrites.
class Completion {
public:
    Completion(Invocation& invocation, int count, const MPI_Request* call_sites, Blocking blocks)
        : thread_{mpi_thread(invocation)},
          outer_call_{thread_.current_call},
          scratch_{std::move(thread_.completion_scratch)},
          waiting_{invocation},
          call_sites_{call_sites},
          waits_{blocks != Blocking::never} {
        scratch_.handles.assign(call_sites, call_sites + (call_sites != nullptr ? std::max(count, 0) : 0));
        if (blocks == Blocking::until_any && scratch_.handles.size() > most_listed_at_once) {
            wait_for_any_of_many(invocation);
            return;
        }
        if (blocks == Blocking::until_all) check_vectors_before_wait({call_sites, scratch_.handles.size()});
        if (waits_) show_targets(blocks);
        code_ = invocation.forward();
    }
    ~Completion() {
        thread_.current_call = outer_call_;
        thread_.completion_scratch = std::move(scratch_);
    }
    Completion(const Completion&) = delete;
    Completion& operator=(const Completion&) = delete;

    [[nodiscard]] bool succeeded() const { return code_ == MPI_SUCCESS; }

    void complete(int index) const {
        if (index < 0 || std::cmp_greater_equal(index, scratch_.handles.size())) return;
        MPI_Request handle = scratch_.handles[index];
        if (handle != MPI_REQUEST_NULL) complete_request(handle, &call_sites_[index], MPI_SUCCESS, waits_);
    }
    void complete_all() const {
        for (size_t index = 0; index < scratch_.handles.size(); ++index) complete(static_cast<int>(index));
    }
    // After an error the outputs mean little, but the requests that are over have been set to null. `statuses` has
    // one entry per request, or is ignored.
    int finish(const MPI_Status* statuses = MPI_STATUSES_IGNORE) const {
        for (size_t index = 0; !succeeded() && index < scratch_.handles.size(); ++index) {
            MPI_Request handle = scratch_.handles[index];
            const bool only_one = scratch_.handles.size() == 1;
            if (handle == MPI_REQUEST_NULL || (call_sites_[index] == handle && !only_one)) continue;
            const bool in_status = statuses != MPI_STATUSES_IGNORE && code_ == MPI_ERR_IN_STATUS;
            complete_request(handle, &call_sites_[index], in_status ? statuses[index].MPI_ERROR : code_, waits_);
        }
        return code_;
    }

private:
    [[gnu::noinline]] void wait_for_any_of_many(const Invocation& invocation) {
        waiting_.show({}, /*any=*/true, /*incomplete=*/true);
        const OfferedTargets offered{scratch_.handles, call_sites_};
        code_ = invocation.forward();
    }

    void show(bool any, bool incomplete) {
        scratch_.targets.clear();
        for (const PendingTarget& pending : scratch_.pending) scratch_.targets.push_back(pending.target);
        waiting_.show(scratch_.targets, any, incomplete);
    }

    // Drops the requests that are over, without completing them. False if MPI reports an error.
    bool drop_finished() {
        const ErrorsReturn tolerant;
        bool healthy = true;
        std::erase_if(scratch_.pending, [&](const PendingTarget& pending) {
            if (!pending.can_be_polled) return false;
            int done = 0;
            healthy = PMPI_Request_get_status(pending.handle, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && healthy;
            return done != 0;
        });
        return healthy;
    }

    void show_targets(Blocking blocks) {
        std::vector<PendingTarget>& pending = scratch_.pending;
        pending.clear();
        const bool incomplete = !list_targets({call_sites_, scratch_.handles.size()}, pending);
        if (pending.empty() && !incomplete) return;
        show(blocks == Blocking::until_any, incomplete);
        // A peer whose message has come is no longer waited for, and must not be drawn into a deadlock. Waitall does
        // not tell, so the polling that it would do is done here until one request is left.
        const auto is_message = [](const PendingTarget& each) { return each.target.kind != WaitKind::collective; };
        size_t shown = pending.size();
        for (size_t polls = 1; blocks == Blocking::until_all && shown > 1; ++polls) {
            if (std::ranges::none_of(pending, is_message) || !drop_finished() || pending.size() <= 1) break;
            if (pending.size() == shown || polls % polls_per_update != 0) continue;
            show(false, incomplete);
            shown = pending.size();
        }
        if (pending.size() != shown && !pending.empty()) show(false, incomplete);
        if (pending.size() == 1) thread_.current_call = pending[0].target.call.index;
    }

    static constexpr size_t polls_per_update = 64;
    static constexpr size_t most_listed_at_once = 4;

    MpiThread& thread_;
    uint64_t outer_call_;
    CompletionScratch scratch_;  // borrowed, since a callback inside the call may complete requests too
    Waiting waiting_;
    const MPI_Request* call_sites_;
    bool waits_;
    int code_ = MPI_SUCCESS;
};

int wait_all(Invocation& invocation, int count, const MPI_Request* requests, const MPI_Status* statuses) {
    const Completion completion{invocation, count, requests, Blocking::until_all};
    if (completion.succeeded()) completion.complete_all();
    return completion.finish(statuses);
}

int test_all(Invocation& invocation, int count, const MPI_Request* requests, const int* done,
             const MPI_Status* statuses) {
    const Completion completion{invocation, count, requests, Blocking::never};
    if (completion.succeeded() && *done != 0) completion.complete_all();
    return completion.finish(statuses);
}

int wait(Invocation& invocation, const MPI_Request* request) {
    return wait_all(invocation, 1, request, MPI_STATUSES_IGNORE);
}

int test(Invocation& invocation, const MPI_Request* request, const int* done) {
    return test_all(invocation, 1, request, done, MPI_STATUSES_IGNORE);
}

// The index is MPI_UNDEFINED if nothing was completed.
template <Blocking blocks>
int complete_any(Invocation& invocation, int count, const MPI_Request* requests, const int* index) {
    const Completion completion{invocation, count, requests, blocks};
    if (completion.succeeded()) completion.complete(*index);
    return completion.finish();
}

template <Blocking blocks>
int complete_some(Invocation& invocation, int count, const MPI_Request* requests, const int* done, const int* indexes) {
    const Completion completion{invocation, count, requests, blocks};
    for (int position = 0; completion.succeeded() && position < *done; ++position) {
        completion.complete(indexes[position]);
    }
    return completion.finish();
}

int get_status(Invocation& invocation, MPI_Request request, const int* done) {
    const int code = invocation.forward();
    if (code == MPI_SUCCESS && *done != 0) note_request_done(request);
    return code;
}

int release(Invocation& invocation, const MPI_Request* request) {
    if (request != nullptr) free_request(*request, request);
    return invocation.forward();
}

int start_all(Invocation& invocation, int count, const MPI_Request* requests) {
    for (int index = 0; requests != nullptr && index < count; ++index) start_request(invocation, &requests[index]);
    return invocation.forward();
}

int start(Invocation& invocation, const MPI_Request* request) { return start_all(invocation, 1, request); }

constexpr HookRow rows[] = {
    {.handler = handle<wait>, .name = "Wait"},
    {.handler = handle<wait_all>, .name = "Waitall"},
    {.handler = handle<complete_any<Blocking::until_any>>, .name = "Waitany"},
    {.handler = handle<complete_some<Blocking::until_any>>, .name = "Waitsome"},
    {.handler = handle<test>, .name = "Test"},
    {.handler = handle<test_all>, .name = "Testall"},
    {.handler = handle<complete_any<Blocking::never>>, .name = "Testany"},
    {.handler = handle<complete_some<Blocking::never>>, .name = "Testsome"},
    {.handler = handle<get_status>, .name = "Request_get_status"},
    {.handler = handle<release>, .name = "Request_free"},
    {.handler = handle<start>, .name = "Start"},
    {.handler = handle<start_all>, .name = "Startall"},
};

}  // namespace

void attach_completion_hooks() { attach(rows); }

}  // namespace lockstep::capture
