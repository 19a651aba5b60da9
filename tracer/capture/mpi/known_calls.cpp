#include "capture/mpi/known_calls.hpp"

#include "capture/mpi/mpi_thread.hpp"
#include "model/hash.hpp"
#include "rules/geometry.hpp"

namespace lockstep::capture {
namespace {

// A thread that reaches one of the limits starts afresh.
constexpr size_t most_calls = 8192;
constexpr size_t most_vector_bytes = size_t{4} << 20;
// On very many ranks, the calls of one loop may exceed that.
constexpr size_t fewest_calls = 32;

bool is_guarded(const Fingerprint& call, const MpiComm* comm) {
    if (!host->settings().guard || call.form != Form::blocking) return false;
    if (comm == nullptr || comm->handle == MPI_COMM_NULL || !comm->matchable) return false;
    // Comm_free is normally local, and programs rely on that.
    return call.op != Op::comm_free;
}

KnownCall prepare_call(const Invocation& invocation, MpiCommPtr comm, Description description) {
    const Settings& settings = host->settings();
    KnownCall known;
    Fingerprint& call = description.call;
    if (!settings.repair.empty() && call.form == Form::blocking && choose_repair != nullptr) {
        known.repair = choose_repair(call, comm ? comm->seat() : Seat{.size = 0}, settings.repair);
        if (known.repair != nullptr) call.repair = known.repair->name;
    }
    known.guarded = is_guarded(call, comm.get());
    if (known.guarded) known.digest = guard_digest(call, comm->seat());
    known.plain = call.form != Form::persistent_init && !invocation.hook->narrowed && known.repair == nullptr &&
                  settings.payload == PayloadMode::none;
    known.prepared = host->prepare(comm ? comm->comm_end : nullptr, call, invocation.caller());
    known.comm = std::move(comm);
    known.description = std::move(description);
    return known;
}

// The program passed a null pointer for it.
bool lacks_count_vector(const Fingerprint& call) {
    return (call.send && !call.send->blocks && has_count_vector(call.op, lockstep::Side::send)) ||
           (call.recv && !call.recv->blocks && has_count_vector(call.op, lockstep::Side::recv));
}

uint64_t with_counts(uint64_t key, const KnownCall& known, const Arguments& arguments) {
    return key + known.vectors->hash_of_counts(vector_places(arguments));
}

bool is_special(const void* address) { return address == nullptr || address == MPI_IN_PLACE; }

bool mean_the_same(const void* left, const void* right) {
    return left == right || (!is_special(left) && !is_special(right));
}

}  // namespace

uint64_t RawCall::key() const {
    const auto mix = [](auto... words) {
        uint64_t key = 0;
        ((key = (key ^ key >> 32) * 0x9e3779b97f4a7c15 + to_word(words)), ...);
        return key;
    };
    return mix(site, hook, arrays, send_count, recv_count, send_type, recv_type, op, comm, root);
}

bool RecentCall::holds_at(Addresses at, DeviceMemo& devices, uint64_t ticks) const {
    const Description& call = known_call->description;
    if (!mean_the_same(addresses.send, at.send) || !mean_the_same(addresses.recv, at.recv) || call.aliased_at(at))
        return false;
    if (!with_driver) return devices.lacks_driver(ticks);
    const auto lies_on = [&](const void* address, Device device) {
        return device.memory == Memory::unknown || devices.device_of(address, ticks) == device;
    };
    return lies_on(at.send, call.at_send) && lies_on(at.recv, call.at_recv);
}

KnownCall& KnownCalls::of(const Invocation& invocation, const Arguments& arguments) {
    const uint64_t key = RawCall{invocation, arguments}.key();
    const RecentCall* const earlier = recall(invocation, arguments, key);
    if (earlier == nullptr) return learn(invocation, arguments, key);
    return *(recent_[earlier->raw.slot()] = *earlier).known_call;
}

const RecentCall* KnownCalls::recall(const Invocation& invocation, const Arguments& arguments, uint64_t key) {
    if (invocation.thread->has_annotated_arrays) return nullptr;
    const RawCall raw{invocation, arguments};
    const auto under = [&](uint64_t wanted) {
        const auto found = by_arguments_.find(wanted);
        return found != by_arguments_.end() && found->second.raw == raw ? &found->second : nullptr;
    };
    const RecentCall* earlier = under(key);
    if (earlier != nullptr && earlier->known_call->vectors)
        earlier = under(with_counts(key, *earlier->known_call, arguments));
    return earlier != nullptr && earlier->holds_for(arguments, devices_, invocation.ticks) ? earlier : nullptr;
}

KnownCall& KnownCalls::learn(const Invocation& invocation, const Arguments& arguments, uint64_t key) {
    const Hook& hook = *invocation.hook;
    RecentCall recent{{invocation, arguments}, host->cuda_loaded(), {arguments.send.address, arguments.recv.address}};
    MpiCommPtr comm = find_communicator(arguments.comm);
    Description description = describe(hook.op, hook.form, arguments, comm.get(), *invocation.thread);
    Fingerprint& call = description.call;
    const Announcement* const announcement = host->announcement_of(call, invocation.return_address);
    call.overlaps_pending = hook.form != Form::persistent_init && overlaps_pending(description, recent.addresses);
    const bool repeatable = comm && announcement == nullptr && !invocation.thread->has_annotated_arrays &&
                            !call.aliased && !call.overlaps_pending && call.flaw.empty() && !lacks_count_vector(call);
    KnownCall& known = announcement != nullptr ? announced(invocation, arguments, std::move(comm), *announcement)
                                               : of(invocation, std::move(comm), std::move(description));
    if (info(hook.op).blocks != Blocks::equal) {
        const bool is_new = !known.vectors;
        known.vectors = Shared{KeptVectors{arguments, known.description.call}};
        if (is_new) vector_bytes_ += known.vectors->bytes();
    }
    if (!repeatable) return known;
    recent.known_call = &known;
    by_arguments_[key] = recent_[recent.raw.slot()] = recent;
    if (known.vectors) by_arguments_[with_counts(key, known, arguments)] = recent;
    return known;
}

KnownCall& KnownCalls::announced(Invocation invocation, const Arguments& arguments, MpiCommPtr comm,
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
    return of(invocation, std::move(comm), std::move(description));
}

KnownCall& KnownCalls::of(const Invocation& invocation, MpiCommPtr comm, Description description) {
    forget_if_full(invocation);
    // A known call keeps its communicator alive, so that address is not used again.
    const uint64_t key =
        hash_of(invocation.site, to_word(invocation.hook), to_word(comm.get()), description.call.identity(),
                description.input.buffer.has_value(), description.output.buffer.has_value());
    if (const auto found = by_fingerprint_.find(key); found != by_fingerprint_.end()) return *found->second;
    Shared known{prepare_call(invocation, std::move(comm), std::move(description))};
    return *(by_fingerprint_[key] = std::move(known));
}

void KnownCalls::forget_if_full(const Invocation& invocation) {
    const bool full = by_fingerprint_.size() >= most_calls || by_arguments_.size() >= 2 * most_calls ||
                      (vector_bytes_ >= most_vector_bytes && by_fingerprint_.size() >= fewest_calls);
    if (!full || mpi_thread(invocation).calls_in_progress > 0) return;
    recent_.fill({});
    by_arguments_.clear();
    by_fingerprint_.clear();
    vector_bytes_ = 0;
}

}  // namespace lockstep::capture
