// The collectives that move data, in all their forms.
#include "capture/mpi/requests.hpp"
#include "capture/mpi/traced_call.hpp"

namespace lockstep::capture {
namespace {

int refuse_count(const Invocation& invocation, const Arguments& arguments, const KnownCall& known_call) {
    Description refused = known_call.description;
    refused.call.refusal = Refusal::count_overflow;
    const PreparedPtr prepared =
        mpi_thread(invocation).calls.of(invocation, known_call.comm, std::move(refused)).prepared;
    if (prepared) host->refuse(*prepared, describe_error(MPI_ERR_COUNT));
    return raise_error(arguments.comm, MPI_ERR_COUNT);
}

int run_repair(const Invocation& invocation, const Arguments& arguments, const KnownCall& known_call) {
    const Unrecorded unrecorded{invocation};
    return known_call.repair->run(arguments, known_call.description.call);
}

int run_blocking(const Invocation& invocation, const Arguments& arguments, KnownCall& known_call) {
    const TracedCall traced{invocation, known_call};
    const Addresses at{arguments.send.address, arguments.recv.address};
    Payload payload;
    host->record_input(traced.call(), payload, known_call.description.input.region(at));
    traced.guard();
    const int code =
        known_call.repair != nullptr ? run_repair(invocation, arguments, known_call) : invocation.forward();
    if (code == MPI_SUCCESS) host->record_output(traced.call(), payload, known_call.description.output.region(at), {});
    return traced.finish(code);
}

// What a call with a request has beside its known call. `places` is null for one without count vectors.
struct Start {
    Addresses addresses;
    const VectorPlaces* places = nullptr;
    const MPI_Request* handle = nullptr;
};

[[gnu::noinline]] int run_with_request(const Invocation& invocation, KnownCall& known_call, const Start& start) {
    const bool persistent = invocation.hook->form == Form::persistent_init;
    const TracedCall traced{invocation, known_call};
    RequestPtr request = new_request(invocation, &known_call, traced.call(), start.addresses);
    if (known_call.vectors) {
        request->vectors = known_call.vectors;
        request->vector_places = own_places(*start.places, invocation);
    }
    if (!known_call.plain && !persistent)
        host->record_input(traced.call(), request->detail().payload,
                           known_call.description.input.region(start.addresses));
    const int code = invocation.forward();
    if (code != MPI_SUCCESS) return traced.finish(code);
    if (persistent) {
        traced.finish(code);
        if (known_call.comm)
            request->detail().made =
                open_copy(CommKind::persistent_request, {known_call.comm.get(), traced.call().seq, &invocation});
    }
    add_request(start.handle, request, persistent);
    return code;
}

int run_unrecorded(const Invocation& invocation, const MPI_Request* handle) {
    const int code = invocation.forward();
    if (code != MPI_SUCCESS || invocation.hook->form == Form::blocking) return code;
    RequestPtr request = new_request(invocation, nullptr, {});
    add_request(handle, request, invocation.hook->form == Form::persistent_init);
    return code;
}

// `next_word` is the position of the first argument that the blocking form lacks. The known call may be null.
[[gnu::noinline]] int run(Invocation& invocation, const Arguments& arguments, size_t next_word, KnownCall* repeated) {
    if (is_suppressed(invocation) && !invocation.hook->narrowed) return invocation.forward();
    KnownCall& known_call = repeated != nullptr ? *repeated : mpi_thread(invocation).calls.of(invocation, arguments);
    const bool repaired = known_call.repair != nullptr && !is_suppressed(invocation);
    if (invocation.hook->narrowed && !repaired && !std::in_range<int>(arguments.recv.count)) {
        return refuse_count(invocation, arguments, known_call);
    }
    const Form form = invocation.hook->form;
    // A persistent call has an info before its request.
    const auto* const handle =
        from_word<const MPI_Request*>(invocation.words[form == Form::persistent_init ? next_word + 1 : next_word]);
    if (is_suppressed(invocation)) return run_unrecorded(invocation, handle);
    if (form == Form::blocking) return run_blocking(invocation, arguments, known_call);
    const VectorPlaces places = vector_places(arguments);
    return run_with_request(invocation, known_call,
                            {{arguments.send.address, arguments.recv.address}, &places, handle});
}

[[gnu::noinline]] int run_plain(const Invocation& invocation, KnownCall& known_call) {
    const TracedCall traced{invocation, known_call};
    traced.guard();
    return traced.finish(invocation.forward());
}

// The signatures, for int or MPI_Count counts and int or MPI_Aint displacements.
using Data = const void*;
using Type = MPI_Datatype;

Arguments barrier(MPI_Comm comm) { return {.comm = comm}; }

template <typename Count>
Arguments bcast(Data data, Count count, Type type, int root, MPI_Comm comm) {
    return {.send = {data, count, type}, .root = root, .comm = comm};
}

template <typename Count>
Arguments rooted(Data send, Count send_count, Type send_type, Data recv, Count recv_count, Type recv_type, int root,
                 MPI_Comm comm) {
    return {{send, send_count, send_type}, {recv, recv_count, recv_type}, {}, root, comm};
}

template <typename Count>
Arguments gatherv(Data send, Count send_count, Type send_type, Data recv, const Count* counts, const Count* call_sites,
                  Type recv_type, int root, MPI_Comm comm) {
    return {{send, send_count, send_type}, {recv, 0, recv_type, counts, call_sites}, {}, root, comm};
}

template <typename Count>
Arguments scatterv(Data send, const Count* counts, const Count* call_sites, Type send_type, Data recv, Count recv_count,
                   Type recv_type, int root, MPI_Comm comm) {
    return {{send, 0, send_type, counts, call_sites}, {recv, recv_count, recv_type}, {}, root, comm};
}

template <typename Count>
Arguments to_all(Data send, Count send_count, Type send_type, Data recv, Count recv_count, Type recv_type,
                 MPI_Comm comm) {
    return rooted(send, send_count, send_type, recv, recv_count, recv_type, 0, comm);
}

template <typename Count>
Arguments allgatherv(Data send, Count send_count, Type send_type, Data recv, const Count* counts,
                     const Count* call_sites, Type recv_type, MPI_Comm comm) {
    return gatherv(send, send_count, send_type, recv, counts, call_sites, recv_type, 0, comm);
}

template <typename Count>
Arguments alltoallv(Data send, const Count* send_counts, const Count* send_places, Type send_type, Data recv,
                    const Count* recv_counts, const Count* recv_places, Type recv_type, MPI_Comm comm) {
    return {.send = {send, 0, send_type, send_counts, send_places},
            .recv = {recv, 0, recv_type, recv_counts, recv_places},
            .comm = comm};
}

template <typename Count, typename CallSite>
Arguments alltoallw(Data send, const Count* send_counts, const CallSite* send_places, const Type* send_types, Data recv,
                    const Count* recv_counts, const CallSite* recv_places, const Type* recv_types, MPI_Comm comm) {
    return {.send = {send, 0, {}, send_counts, send_places, send_types},
            .recv = {recv, 0, {}, recv_counts, recv_places, recv_types},
            .comm = comm};
}

template <typename Count>
Arguments reduce(Data send, Data recv, Count count, Type type, MPI_Op op, int root, MPI_Comm comm) {
    return {{send, count, type}, {recv, count, type}, op, root, comm};
}

template <typename Count>
Arguments allreduce(Data send, Data recv, Count count, Type type, MPI_Op op, MPI_Comm comm) {
    return reduce(send, recv, count, type, op, 0, comm);
}

template <typename Count>
Arguments reduce_scatter(Data send, Data recv, const Count* counts, Type type, MPI_Op op, MPI_Comm comm) {
    return {{send, 0, type, counts}, {recv, 0, type}, op, 0, comm};
}

template <typename... Parameters>
constexpr size_t arity(Arguments (*)(Parameters...)) {
    return sizeof...(Parameters);
}

template <typename... Parameters, size_t... positions>
Arguments read_words(Arguments (*signature)(Parameters...), const Words& words, std::index_sequence<positions...>) {
    return signature(from_word<Parameters>(words[positions])...);
}

template <auto signature>
[[gnu::flatten]] int collective(Invocation& invocation) {
    constexpr size_t words = arity(signature);
    // Read twice, so that on the usual path the arguments never leave the registers.
    const auto arguments = [&] { return read_words(signature, invocation.words, std::make_index_sequence<words>{}); };
    KnownCall* const known_call = mpi_thread(invocation).calls.repeated(invocation, arguments());
    if (known_call != nullptr && known_call->plain && !is_suppressed(invocation)) [[likely]] {
        if (invocation.hook->form == Form::blocking) [[likely]]
            return run_plain(invocation, *known_call);
        if (!known_call->vectors) {
            const Addresses at{arguments().send.address, arguments().recv.address};
            return run_with_request(invocation, *known_call,
                                    {at, nullptr, from_word<const MPI_Request*>(invocation.words[words])});
        }
    }
    return run(invocation, arguments(), words, known_call);
}

template <auto signature, auto large_count_signature>
constexpr HookRow row(Op op) {
    return {.handler = collective<signature>, .op = op, .large_count_handler = collective<large_count_signature>};
}

using Large = MPI_Count;
static_assert(sizeof(MPI_Count) == sizeof(int64_t) && sizeof(MPI_Aint) == sizeof(int64_t));

constexpr HookRow rows[] = {
    row<barrier, barrier>(Op::barrier),
    row<bcast<int>, bcast<Large>>(Op::bcast),
    row<rooted<int>, rooted<Large>>(Op::gather),
    row<gatherv<int>, gatherv<Large>>(Op::gatherv),
    row<rooted<int>, rooted<Large>>(Op::scatter),
    row<scatterv<int>, scatterv<Large>>(Op::scatterv),
    row<to_all<int>, to_all<Large>>(Op::allgather),
    row<allgatherv<int>, allgatherv<Large>>(Op::allgatherv),
    row<to_all<int>, to_all<Large>>(Op::alltoall),
    row<alltoallv<int>, alltoallv<Large>>(Op::alltoallv),
    row<alltoallw<int, int>, alltoallw<Large, Large>>(Op::alltoallw),
    row<reduce<int>, reduce<Large>>(Op::reduce),
    row<allreduce<int>, allreduce<Large>>(Op::allreduce),
    row<reduce_scatter<int>, reduce_scatter<Large>>(Op::reduce_scatter),
    row<allreduce<int>, allreduce<Large>>(Op::reduce_scatter_block),
    row<allreduce<int>, allreduce<Large>>(Op::scan),
    row<allreduce<int>, allreduce<Large>>(Op::exscan),
    row<to_all<int>, to_all<Large>>(Op::neighbor_allgather),
    row<allgatherv<int>, allgatherv<Large>>(Op::neighbor_allgatherv),
    row<to_all<int>, to_all<Large>>(Op::neighbor_alltoall),
    row<alltoallv<int>, alltoallv<Large>>(Op::neighbor_alltoallv),
    row<alltoallw<int, Large>, alltoallw<Large, Large>>(Op::neighbor_alltoallw),
};

}  // namespace

void attach_collective_hooks() {
    for (HookRow each : rows) {
        for (const Form form : {Form::blocking, Form::nonblocking, Form::persistent_init}) {
            each.form = form;
            attach({&each, 1});
        }
    }
}

}  // namespace lockstep::capture
