// --guard: one small Allreduce before each blocking collective, on the same communicator. MPI lets any collective
// synchronise, so a correct program cannot tell; and it never matches blocking with nonblocking calls, so those stay
// undisturbed. The Allreduce blocks, which keeps messages moving and costs least, and a thread watches the time.
#include "capture/mpi/guard.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <numeric>
#include <thread>

#include "capture/mpi/errors.hpp"
#include "capture/mpi/lasting.hpp"
#include "model/hash.hpp"
#include "model/text.hpp"
#include "rules/compare.hpp"
#include "spool/clock.hpp"
#include "spool/definitions.hpp"

namespace lockstep::capture {

struct GuardWatch {
    std::atomic<uint64_t> crossings = 0;  // odd while the thread waits for the other ranks
    std::atomic<Op> op = Op::unknown;
    std::atomic<int64_t> seq = 0;
    // The watching thread's.
    uint64_t crossings_seen = 0;
    int64_t waited_ns = 0;
};

namespace {

constexpr int64_t watch_interval_ns = 100'000'000;

std::mutex watches_mutex;
bool has_watching_thread = false;
Lasting<std::vector<std::weak_ptr<GuardWatch>>> lasting_watches;
auto& watches = lasting_watches.value;

std::string call_text(Op op, int64_t seq) { return display_name(op) + " #" + std::to_string(seq); }

// False once the threads that made calls have all ended. The watching one must not keep the process alive then.
bool look_for_overdue_ranks() {
    const std::lock_guard lock{watches_mutex};
    std::erase_if(watches, [](const auto& watch) { return watch.expired(); });
    for (const auto& each : watches) {
        const std::shared_ptr<GuardWatch> watch = each.lock();
        if (!watch) continue;
        const uint64_t crossings = watch->crossings;
        // Counting intervals rather than reading a clock leaves out the time for which a job was suspended.
        const bool still_waiting = crossings % 2 == 1 && crossings == std::exchange(watch->crossings_seen, crossings);
        watch->waited_ns = still_waiting ? watch->waited_ns + watch_interval_ns : 0;
        if (watch->waited_ns < host->settings().hang_after_ns) continue;
        host->report_guard_stop("the guard stops the job: rank " + std::to_string(host->world_rank()) + " waited " +
                                duration_text(host->settings().hang_after_ns) + " for the others to reach " +
                                call_text(watch->op, watch->seq) + ". If they are only slow, raise --hang-after.");
        // MPI is not this thread's to call. Launchers end a job whose rank leaves like this.
        _exit(1);
    }
    return has_watching_thread = !watches.empty();
}

void start_watching_thread() {
    // The job's signals must go to the job's threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS);  // from a truncated spool
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread{};
    const auto watch = [](void*) -> void* {
        pthread_detach(pthread_self());
        pthread_setname_np(pthread_self(), "lockstep");
        do {
            std::this_thread::sleep_for(std::chrono::nanoseconds{watch_interval_ns});
        } while (look_for_overdue_ranks());
        return nullptr;
    };
    if (pthread_create(&thread, nullptr, watch, nullptr) != 0) host->warn("The guard has no thread to time out with.");
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

GuardWatch& watch_of(MpiThread& thread) {
    if (!thread.guard_watch) {
        thread.guard_watch = std::make_shared<GuardWatch>();
        const std::lock_guard lock{watches_mutex};
        watches.push_back(thread.guard_watch);
        if (!std::exchange(has_watching_thread, true)) host->start_helper_threads(start_watching_thread);
    }
    return *thread.guard_watch;
}

// The low bits of a share stand for the sequence number and the rest for the arguments. Over ranks that agree, each
// part sums to zero.
constexpr int seq_bits = 16;

uint64_t share_of(const KnownCall& known_call, int64_t seq) {
    const Members& members = *known_call.comm->members;
    const uint64_t seq_factor = members.member == 0 ? 1 - members.size() : 1;
    return (known_call.digest << seq_bits) + seq_factor * scramble(seq + 1);
}

uint64_t sum_over_members(uint64_t share, const MpiComm& comm) {
    using Allreduce = int(const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm);
    static auto* const allreduce = optional_function<Allreduce>("PMPI_Allreduce");
    uint64_t sum = 0;
    allreduce(&share, &sum, 1, MPI_UINT64_T, MPI_SUM, comm.handle);
    if (!comm.members->two_groups()) return sum;
    // Each group now has the other's sum, and hands it back.
    uint64_t own = 0;
    allreduce(&sum, &own, 1, MPI_UINT64_T, MPI_BOR, comm.handle);
    return sum + own;
}

// What the first member needs to know about each of the others.
std::string encode_call(const KnownCall& known_call) {
    std::vector<uint64_t> keys;
    std::vector<std::string> bodies;
    spool::DefinitionWriter{[&](const spool::Definition& definition) {
        keys.push_back(definition.key.value);
        bodies.push_back(definition.body);
    }}.define(known_call.description.call);
    const Neighbors neighbors = known_call.comm->neighbors ? *known_call.comm->neighbors : Neighbors{};
    spool::Encoder encoder;
    encoder(keys, bodies, neighbors.sources, neighbors.destinations);
    return std::string{encoder.finish()};
}

void decode_call(std::string_view bytes, Fingerprint& call, Neighbors& neighbors) {
    std::vector<uint64_t> keys;
    std::vector<std::string> bodies;
    spool::Decoder{bytes}(keys, bodies, neighbors.sources, neighbors.destinations);
    // The fingerprint comes after its parts.
    call = spool::DefinitionReader{[&](spool::Key key) {
               return bodies.at(std::ranges::find(keys, key.value) - keys.begin());
           }}.fingerprint(bodies.back());
}

// The first error among the calls, or nothing.
std::string judge(const MpiComm& comm, std::string_view calls, std::span<const int> lengths) try {
    std::vector<Fingerprint> fingerprints(lengths.size());
    std::vector<Neighbors> neighbors(lengths.size());
    std::vector<Participant> members;
    for (size_t member = 0; member < lengths.size(); calls.remove_prefix(lengths[member++])) {
        decode_call(calls.substr(0, lengths[member]), fingerprints[member], neighbors[member]);
        members.push_back(
            {&fingerprints[member], comm.neighbors ? &neighbors[member] : nullptr, comm.members->world_ranks[member]});
    }
    for (const Fault& fault : compare_calls({members, comm.members->first_group_size, comm.seat().cartesian})) {
        if (fault.severity == Severity::error) return std::string{kind_name(fault.kind)} + ": " + fault.message;
    }
    return "";
} catch (const std::exception& error) {
    host->warn(std::string{"The guard lets a call pass that it could not compare: "} + error.what());
    return "";
}

// Collects the calls at the first member, and tells all what it found.
std::string look_into(const KnownCall& known_call) {
    const Members& members = *known_call.comm->members;
    MPI_Comm all = known_call.comm->handle;
    if (members.two_groups()) PMPI_Intercomm_merge(known_call.comm->handle, members.in_second_group() ? 1 : 0, &all);
    const std::string own = encode_call(known_call);
    const int own_length = static_cast<int>(own.size());
    std::vector<int> lengths(members.size());
    std::vector<int> call_sites(members.size());
    PMPI_Gather(&own_length, 1, MPI_INT, lengths.data(), 1, MPI_INT, 0, all);
    std::exclusive_scan(lengths.begin(), lengths.end(), call_sites.begin(), 0);
    std::string calls(call_sites.back() + lengths.back(), '\0');
    PMPI_Gatherv(own.data(), own_length, MPI_BYTE, calls.data(), lengths.data(), call_sites.data(), MPI_BYTE, 0, all);

    std::string verdict = members.member == 0 ? judge(*known_call.comm, calls, lengths) : "";
    int verdict_length = static_cast<int>(verdict.size());
    PMPI_Bcast(&verdict_length, 1, MPI_INT, 0, all);
    verdict.resize(verdict_length);
    PMPI_Bcast(verdict.data(), verdict_length, MPI_BYTE, 0, all);
    if (members.two_groups()) PMPI_Comm_free(&all);
    return verdict;
}

[[noreturn]] void stop_job(const KnownCall& known_call, int64_t seq, const std::string& fault) {
    std::fflush(nullptr);
    host->report_guard_stop("the guard stops the job before " + call_text(known_call.description.call.op, seq) + ": " +
                            fault);
    int has_world = 0;
    PMPI_Initialized(&has_world);
    PMPI_Abort(has_world != 0 ? MPI_COMM_WORLD : known_call.comm->handle, 1);
    _exit(1);
}

}  // namespace

void guard_call(MpiThread& thread, const KnownCall& known_call, int64_t seq) {
    MpiComm& comm = *known_call.comm;
    const Op op = known_call.description.call.op;
    // Ranks may rightly wait any time in Finalize for one that still writes its results.
    const uint64_t crossing = op == Op::finalize ? 0 : 1;
    GuardWatch& watch = watch_of(thread);
    const uint64_t crossings = watch.crossings.load(std::memory_order_relaxed);
    watch.op.store(op, std::memory_order_relaxed);
    watch.seq.store(seq, std::memory_order_relaxed);
    watch.crossings.store(crossings + crossing, std::memory_order_release);
    const uint64_t sum = sum_over_members(share_of(known_call, seq), comm);
    watch.crossings.store(crossings + 2 * crossing, std::memory_order_release);

    if (sum == 0) return;
    if (sum % (1 << seq_bits) != 0) {
        stop_job(known_call, seq, "the ranks have made different numbers of calls on its communicator.");
    }
    if (comm.harmless_digests.contains(sum)) return;
    if (const std::string fault = look_into(known_call); !fault.empty()) stop_job(known_call, seq, fault);
    comm.harmless_digests.insert(sum);
}

}  // namespace lockstep::capture
