#include "capture/mpi/mpi_thread.hpp"

#include <pthread.h>

#include "capture/mpi/requests.hpp"
#include "model/hash.hpp"

namespace lockstep::capture {
namespace {

constexpr size_t most_plans = 2048;

bool is_guarded(const Fingerprint& call, const Communicator* comm) {
    if (!host->settings().guard || call.form != Form::blocking) return false;
    if (comm == nullptr || comm->handle == MPI_COMM_NULL || !comm->matchable) return false;
    // Comm_free is normally local, and programs rely on that.
    return call.op != Op::comm_free;
}

std::shared_ptr<Plan> make_plan(const Invocation& invocation, CommunicatorPtr comm, Description description) {
    const Settings& settings = host->settings();
    auto plan = std::make_shared<Plan>();
    Fingerprint& call = description.call;
    if (!settings.repair.empty() && call.form == Form::blocking && choose_repair != nullptr) {
        plan->repair = choose_repair(call, comm ? comm->seat() : Seat{.size = 0}, settings.repair);
        if (plan->repair != nullptr) call.repair = plan->repair->name;
    }
    plan->guarded = is_guarded(call, comm.get());
    if (plan->guarded) plan->digest = guard_digest(call, comm->seat());
    plan->needs_extras = plan->guarded || plan->repair != nullptr || settings.payload != PayloadMode::none;
    plan->prepared = host->prepare(comm ? comm->channel : nullptr, call, invocation.caller());
    plan->comm = std::move(comm);
    plan->description = std::move(description);
    return plan;
}

bool is_special(const void* address) { return address == nullptr || address == MPI_IN_PLACE; }

bool mean_the_same(const void* left, const void* right) {
    return left == right || (!is_special(left) && !is_special(right));
}

// Whether a call with the same arguments, but its buffers elsewhere, has the same fingerprint.
bool holds_at(const RecentCall& recent, Addresses at) {
    return mean_the_same(recent.addresses.send, at.send) && mean_the_same(recent.addresses.recv, at.recv) &&
           !recent.plan->description.aliased_at(at) && !host->cuda_loaded();
}

[[gnu::noinline]] Plan& plan_by_fingerprint(const Invocation& invocation, const Arguments& arguments) {
    CommunicatorPtr comm = find_communicator(arguments.comm);
    Description description =
        describe(invocation.hook->op, invocation.hook->form, arguments, comm.get(), *invocation.thread);
    description.call.overlaps_pending = invocation.hook->form != Form::persistent_init &&
                                        overlaps_pending(description, {arguments.send.address, arguments.recv.address});
    return plan_for(invocation, std::move(comm), std::move(description));
}

}  // namespace

MpiThread& start_mpi_thread(Thread& thread) {
    // Unlike a thread_local's destructor, this one does not run before the exit handlers, which may still call MPI.
    static const pthread_key_t key = [] {
        pthread_key_t created{};
        pthread_key_create(&created,
                           [](void* ending) { delete std::exchange(static_cast<Thread*>(ending)->mpi, nullptr); });
        return created;
    }();
    thread.mpi = new MpiThread;
    pthread_setspecific(key, &thread);
    return *thread.mpi;
}

Plan& plan_for(const Invocation& invocation, CommunicatorPtr comm, Description description) {
    MpiThread& thread = mpi_thread(invocation);
    // A plan keeps its communicator alive, so that address is not used again.
    const uint64_t key = hash_of(invocation.site, to_word(comm.get()), description.call.identity(),
                                 description.input.buffer.has_value(), description.output.buffer.has_value());
    if (const auto found = thread.plans.find(key); found != thread.plans.end()) return *found->second;
    if (thread.plans.size() >= most_plans && thread.calls_in_progress == 0) {
        thread.recent = {};
        thread.plans.clear();
    }
    return *(thread.plans[key] = make_plan(invocation, std::move(comm), std::move(description)));
}

Plan& plan_for(const Invocation& invocation, const Arguments& arguments) {
    const Thread& thread = *invocation.thread;
    const bool has_arrays = thread.outer.send != nullptr || thread.outer.recv != nullptr || thread.has_annotated_arrays;
    if (has_arrays || info(invocation.hook->op).blocks != Blocks::equal) {
        return plan_by_fingerprint(invocation, arguments);
    }
    const RawCall raw{invocation.site,      invocation.hook,      handle_epoch.load(std::memory_order_relaxed),
                      arguments.send.count, arguments.recv.count, arguments.send.type,
                      arguments.recv.type,  arguments.op,         arguments.comm,
                      arguments.root};
    const Addresses at{arguments.send.address, arguments.recv.address};
    const uint64_t mixed = (raw.site + to_word(raw.comm) + (raw.send_count << 12) + (Word(raw.root) << 32));
    RecentCall& recent = mpi_thread(invocation).recent[(mixed * 0x9e3779b97f4a7c15) >> 56];
    if (recent.raw == raw && (recent.addresses == at || holds_at(recent, at)) &&
        !overlaps_pending(recent.plan->description, at)) {
        return *recent.plan;
    }
    Plan& plan = plan_by_fingerprint(invocation, arguments);
    const Fingerprint& call = plan.description.call;
    // With CUDA loaded, an address may be host memory now and device memory next time.
    if (plan.comm && !call.aliased && !call.overlaps_pending && !host->cuda_loaded()) recent = {raw, at, &plan};
    return plan;
}

}  // namespace lockstep::capture
