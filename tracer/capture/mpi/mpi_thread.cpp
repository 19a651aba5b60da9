#include "capture/mpi/mpi_thread.hpp"

#include <pthread.h>

#include "model/hash.hpp"

namespace lockstep::capture {
namespace {

constexpr size_t most_known_calls = 8192;

bool is_guarded(const Fingerprint& call, const MpiComm* comm) {
    if (!host->settings().guard || call.form != Form::blocking) return false;
    if (comm == nullptr || comm->handle == MPI_COMM_NULL || !comm->matchable) return false;
    // Comm_free is normally local, and programs rely on that.
    return call.op != Op::comm_free;
}

std::shared_ptr<KnownCall> learn_call(const Invocation& invocation, MpiCommPtr comm, Description description) {
    const Settings& settings = host->settings();
    auto known_call = std::make_shared<KnownCall>();
    Fingerprint& call = description.call;
    if (!settings.repair.empty() && call.form == Form::blocking && choose_repair != nullptr) {
        known_call->repair = choose_repair(call, comm ? comm->seat() : Seat{.size = 0}, settings.repair);
        if (known_call->repair != nullptr) call.repair = known_call->repair->name;
    }
    known_call->guarded = is_guarded(call, comm.get());
    if (known_call->guarded) known_call->digest = guard_digest(call, comm->seat());
    known_call->plain = call.form == Form::blocking && !invocation.hook->narrowed && known_call->repair == nullptr &&
                        settings.payload == PayloadMode::none;
    known_call->prepared = host->prepare(comm ? comm->comm_end : nullptr, call, invocation.caller());
    known_call->comm = std::move(comm);
    known_call->description = std::move(description);
    return known_call;
}

KnownCall& announced_call(Invocation invocation, const Arguments& arguments, MpiCommPtr comm,
                          const Announcement& announcement) {
    struct Restored {
        OuterCall& outer;
        OuterCall before = outer;
        ~Restored() { outer = before; }
    } restored{invocation.thread->outer};
    restored.outer.script_site = announcement.script_site.get();
    restored.outer.send = announcement.send.tensor ? &announcement.send : nullptr;
    restored.outer.recv = announcement.recv.tensor ? &announcement.recv : nullptr;
    invocation.site = hash_of(invocation.site, to_word(&announcement));
    const Hook& hook = *invocation.hook;
    Description description = describe(hook.op, hook.form, arguments, comm.get(), *invocation.thread);
    return known_call_for(invocation, std::move(comm), std::move(description));
}

bool is_special(const void* address) { return address == nullptr || address == MPI_IN_PLACE; }

bool mean_the_same(const void* left, const void* right) {
    return left == right || (!is_special(left) && !is_special(right));
}

}  // namespace

bool RecentCall::holds_at(Addresses at) const {
    return mean_the_same(addresses.send, at.send) && mean_the_same(addresses.recv, at.recv) &&
           !known_call->description.aliased_at(at) && !host->cuda_loaded();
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

KnownCall& known_call_for(const Invocation& invocation, MpiCommPtr comm, Description description) {
    MpiThread& thread = mpi_thread(invocation);
    // A known call keeps its communicator alive, so that address is not used again.
    const uint64_t key = hash_of(invocation.site, to_word(comm.get()), description.call.identity(),
                                 description.input.buffer.has_value(), description.output.buffer.has_value());
    if (const auto found = thread.known_calls.find(key); found != thread.known_calls.end()) return *found->second;
    if (thread.known_calls.size() >= most_known_calls && thread.calls_in_progress == 0) {
        thread.recent = {};
        thread.known_calls.clear();
    }
    return *(thread.known_calls[key] = learn_call(invocation, std::move(comm), std::move(description)));
}

KnownCall& known_call_for(const Invocation& invocation, const Arguments& arguments) {
    if (KnownCall* repeated = repeated_call(invocation, arguments)) return *repeated;
    const Hook& hook = *invocation.hook;
    const RawCall raw{invocation, arguments};
    const Addresses at{arguments.send.address, arguments.recv.address};
    MpiCommPtr comm = find_communicator(arguments.comm);
    Description description = describe(hook.op, hook.form, arguments, comm.get(), *invocation.thread);
    if (const Announcement* const announcement = host->announcement_of(description.call, invocation.return_address))
        return announced_call(invocation, arguments, std::move(comm), *announcement);
    description.call.overlaps_pending = hook.form != Form::persistent_init && overlaps_pending(description, at);
    // With CUDA loaded, an address may be host memory now and device memory next time.
    const bool repeatable = comm && info(hook.op).blocks == Blocks::equal && !invocation.thread->has_annotated_arrays &&
                            !description.call.aliased && !description.call.overlaps_pending && !host->cuda_loaded();
    KnownCall& known_call = known_call_for(invocation, std::move(comm), std::move(description));
    if (repeatable) mpi_thread(invocation).recent[raw.slot()] = {raw, at, &known_call};
    return known_call;
}

}  // namespace lockstep::capture
