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

[[gnu::noinline]] void make_room(std::unique_ptr<CompletionScratch>& scratch, size_t requests) {
    if (!scratch) scratch = std::make_unique<CompletionScratch>();
    scratch->statuses.resize(requests);
    scratch->pending.make_room(requests);
    scratch->handles.resize(requests);
}

// Drops the targets that are over, without completing them, until one is left. False if MPI reports an error.
bool drop_finished(CompletionScratch& scratch) {
    auto& [count, targets, sources] = scratch.pending;
    // Sends are usually posted last and over first.
    for (size_t position = count; position-- > 0 && count > 1;) {
        int done = 0;
        if (sources[position].can_be_polled &&
            PMPI_Request_get_status(scratch.handles[sources[position].index], &done, MPI_STATUS_IGNORE) != MPI_SUCCESS)
            return false;
        if (done == 0 || position == --count) continue;
        sources[position] = sources[count];
        targets[position] = targets[count];
    }
    return true;
}

// One Wait or Test. It remembers the handles, which MPI overwrites.
template <Blocking blocks>
class Completion {
public:
    // MPI fills in statuses at the argument with this position.
    Completion(Invocation& invocation, int count, const MPI_Request* places, size_t status_position)
        : invocation_{invocation},
          in_call_{mpi_thread(invocation), {}},
          // A callback inside the call may complete requests too, and then makes its own.
          scratch_{std::move(in_call_.thread().completion_scratch)},
          places_{places},
          count_{places != nullptr && count > 0 ? static_cast<uint32_t>(count) : 0},
          by_chance_{blocks == Blocking::never || (blocks == Blocking::until_any && count > 1)} {
        if (!scratch_ || scratch_->handles.size() <= count_) [[unlikely]]
            make_room(scratch_, 2 * size_t{count_} + 1);
        std::copy_n(places, count_, scratch_->handles.data());
        statuses_ = with_status(invocation, status_position, scratch_->statuses.data());
        if constexpr (blocks == Blocking::never) {
            code_ = poll(invocation);
        } else {
            wait();
        }
    }
    ~Completion() { in_call_.thread().completion_scratch.swap(scratch_); }
    Completion(const Completion&) = delete;
    Completion& operator=(const Completion&) = delete;

    [[nodiscard]] bool succeeded() const { return code_ == MPI_SUCCESS; }

    // Its status is at `position`.
    void complete(int index, int position) {
        if (index < 0 || std::cmp_greater_equal(index, count_)) return;
        complete(index, MPI_SUCCESS, statuses_ != nullptr ? &statuses_[position] : nullptr);
    }
    void complete_all() {
        // Testall does not tell which request the earlier polls were for.
        const Outcome outcome{
            .status = statuses_, .waited = waited_, .by_chance = by_chance_, .is_a_guess = !waited_ && count_ > 1};
        complete_requests(in_call_.thread(), handles(), places_, outcome, last_);
    }
    // After an error the outputs mean little, but the requests that are over have been set to null.
    int finish(bool has_status_for_each) {
        for (uint32_t index = 0; !succeeded() && index < count_; ++index) {
            const bool in_status = has_status_for_each && statuses_ != nullptr && code_ == MPI_ERR_IN_STATUS;
            const int code = in_status ? statuses_[index].MPI_ERROR : code_;
            const bool is_over =
                in_status ? code != MPI_ERR_PENDING : places_[index] != handles()[index] || count_ == 1;
            const bool status_tells = in_status || (count_ == 1 && statuses_ != nullptr);
            if (is_over) complete(index, code, status_tells ? &statuses_[index] : nullptr);
        }
        return code_;
    }

private:
    [[nodiscard]] std::span<const MPI_Request> handles() const { return {scratch_->handles.data(), count_}; }

    void complete(uint32_t index, int code, const MPI_Status* status) {
        MPI_Request handle = handles()[index];
        if (handle == MPI_REQUEST_NULL) return;
        if (last_ == no_id) last_ = index;
        complete_request(in_call_.thread(), handle, &places_[index],
                         {code, status, waited_, by_chance_, index == last_});
    }

    void wait() {
        call_ = known_wait(invocation_);
        if (blocks == Blocking::until_any && count_ > most_listed_at_once) {
            waiting_.show(invocation_, {.any = true, .incomplete = true, .call = call_});
            const OfferedTargets offered{handles(), places_};
            code_ = invocation_.forward();
        } else {
            if (blocks == Blocking::until_all) check_vectors_before_wait({places_, count_});
            show_targets();
            code_ = invocation_.forward();
        }
        waited_ = waiting_.end();
        if (by_chance_) host->note_chance();
    }

    void show(bool incomplete) {
        const PendingTargets& pending = scratch_->pending;
        waiting_.show(invocation_, {.any = blocks == Blocking::until_any,
                                    .incomplete = incomplete,
                                    .targets = {pending.targets.data(), pending.count},
                                    .call = call_});
    }

    void show_targets() {
        const PendingTargets& pending = scratch_->pending;
        const bool incomplete = !list_targets({places_, count_}, scratch_->pending);
        if (pending.count == 0 && !incomplete) return;
        show(incomplete);
        if (pending.count == 0 || blocks != Blocking::until_all) return;
        if (count_ > 1 && pending.count > 1) wait_for_all_but_one(incomplete);
        last_ = pending.sources[0].index;
        if (pending.count == 1) in_call_.thread().current_call = pending.targets[0].call.index;
    }

    // A peer whose message has come is no longer waited for, and must not be drawn into a deadlock or blamed for the
    // time. Waitall does not tell, so the polling that it would do is done here until one request is left.
    void wait_for_all_but_one(bool incomplete) {
        const PendingTargets& pending = scratch_->pending;
        const auto any_is_message = [&] {
            return std::ranges::any_of(std::span{pending.targets}.first(pending.count),
                                       [](const Awaited& each) { return each.kind != WaitKind::collective; });
        };
        const ErrorsReturn tolerant;
        size_t shown = pending.count;
        for (size_t polls = 1; pending.count > 1 && any_is_message() && drop_finished(*scratch_); ++polls) {
            if (pending.count == shown || polls % polls_per_update != 0) continue;
            show(incomplete);
            shown = pending.count;
        }
        if (pending.count != shown) show(incomplete);
    }

    static constexpr size_t polls_per_update = 64;
    static constexpr size_t most_listed_at_once = 4;

    const Invocation& invocation_;
    InCall in_call_;
    std::unique_ptr<CompletionScratch> scratch_;
    Waiting waiting_;
    Prepared* call_ = nullptr;
    const MPI_Request* places_;
    const MPI_Status* statuses_ = nullptr;
    uint32_t count_;
    uint32_t last_ = no_id;  // the request that the call waited for longest
    bool by_chance_;
    bool waited_ = false;
    int code_ = MPI_SUCCESS;
};

// Flattened, so that the Completion lives in registers.
template <size_t status_position>
[[gnu::flatten]] int wait_all(Invocation& invocation, int count, const MPI_Request* requests) {
    Completion<Blocking::until_all> completion{invocation, count, requests, status_position};
    if (completion.succeeded()) completion.complete_all();
    return completion.finish(true);
}

template <size_t status_position>
int test_all(Invocation& invocation, int count, const MPI_Request* requests, const int* done) {
    Completion<Blocking::never> completion{invocation, count, requests, status_position};
    if (completion.succeeded() && *done != 0) completion.complete_all();
    return completion.finish(true);
}

[[gnu::flatten]] int wait(Invocation& invocation, const MPI_Request* request) {
    return wait_all<1>(invocation, 1, request);
}

int test(Invocation& invocation, const MPI_Request* request, const int* done) {
    return test_all<2>(invocation, 1, request, done);
}

// The index is MPI_UNDEFINED if nothing was completed.
template <Blocking blocks>
int complete_any(Invocation& invocation, int count, const MPI_Request* requests, const int* index) {
    Completion<blocks> completion{invocation, count, requests, blocks == Blocking::never ? 4 : 3};
    if (completion.succeeded()) completion.complete(*index, 0);
    return completion.finish(false);
}

template <Blocking blocks>
int complete_some(Invocation& invocation, int count, const MPI_Request* requests, const int* done, const int* indexes) {
    Completion<blocks> completion{invocation, count, requests, 4};
    for (int position = 0; completion.succeeded() && position < *done; ++position) {
        completion.complete(indexes[position], position);
    }
    return completion.finish(false);
}

int get_status(Invocation& invocation, MPI_Request request, const int* done) {
    MPI_Status own;
    const MPI_Status* const status = with_status(invocation, 2, &own);
    const int code = poll(invocation);
    if (code == MPI_SUCCESS && *done != 0) note_request_done(mpi_thread(invocation), request, status);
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
        note_request_done(mpi_thread(invocation), requests[index], &inquiry.statuses[index]);
    return inquiry.code;
}

int get_status_any(Invocation& invocation, int /*count*/, const MPI_Request* requests, const int* index,
                   const int* done) {
    const Inquiry inquiry{invocation, 1, 4};
    if (inquiry.code == MPI_SUCCESS && *done != 0 && *index != MPI_UNDEFINED)
        note_request_done(mpi_thread(invocation), requests[*index], inquiry.statuses);
    return inquiry.code;
}

int get_status_some(Invocation& invocation, int count, const MPI_Request* requests, const int* done,
                    const int* indexes) {
    const Inquiry inquiry{invocation, count, 4};
    for (int position = 0; inquiry.code == MPI_SUCCESS && position < *done; ++position)
        note_request_done(mpi_thread(invocation), requests[indexes[position]], &inquiry.statuses[position]);
    return inquiry.code;
}

int cancel(Invocation& invocation, const MPI_Request* request) {
    if (request != nullptr) cancel_request(request);
    return invocation.forward();
}

int release(Invocation& invocation, const MPI_Request* request) {
    if (request != nullptr) free_request(mpi_thread(invocation), request);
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
