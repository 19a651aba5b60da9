#include "capture/mpi/mpi_thread.hpp"

#include <pthread.h>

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
    plan->plain = call.form == Form::blocking && !invocation.hook->narrowed && plan->repair == nullptr &&
                  settings.payload == PayloadMode::none;
    plan->prepared = host->prepare(comm ? comm->channel : nullptr, call, invocation.caller());
    plan->comm = std::move(comm);
    plan->description = std::move(description);
    return plan;
}

bool is_special(const void* address) { return address == nullptr || address == MPI_IN_PLACE; }

bool mean_the_same(const void* left, const void* right) {
    return left == right || (!is_special(left) && !is_special(right));
}

}  // namespace

bool RecentCall::holds_at(Addresses at) const {
    return mean_the_same(addresses.send, at.send) && mean_the_same(addresses.recv, at.recv) &&
           !plan->description.aliased_at(at) && !host->cuda_loaded();
}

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
    if (Plan* repeated = repeated_plan(invocation, arguments)) return *repeated;
    const Hook& hook = *invocation.hook;
    const RawCall raw{invocation, arguments};
    const Addresses at{arguments.send.address, arguments.recv.address};
    CommunicatorPtr comm = find_communicator(arguments.comm);
    Description description = describe(hook.op, hook.form, arguments, comm.get(), *invocation.thread);
    description.call.overlaps_pending = hook.form != Form::persistent_init && overlaps_pending(description, at);
    // With CUDA loaded, an address may be host memory now and device memory next time.
    const bool repeatable = comm && info(hook.op).blocks == Blocks::equal && !invocation.thread->has_annotated_arrays &&
                            !description.call.aliased && !description.call.overlaps_pending && !host->cuda_loaded();
    Plan& plan = plan_for(invocation, std::move(comm), std::move(description));
    if (repeatable) mpi_thread(invocation).recent[raw.slot()] = {raw, at, &plan};
    return plan;
}

}  // namespace lockstep::capture
