#include "viewer/generated_run.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "model/hash.hpp"
#include "model/trace_builder.hpp"

namespace lockstep {
namespace {

constexpr int32_t row_size = 32;
constexpr int64_t calls_per_step = 5;
constexpr int64_t call_period_ns = 400'000;

CallDescription describe(CommId comm, Op op, int64_t count, int32_t line, Form form = Form::blocking) {
    const Buffer buffer{.count = count, .type = basic_datatype(Dtype::float32), .device = {Memory::host}};
    Fingerprint call{.op = op, .form = form};
    if (op != Op::barrier) call.send = buffer;
    if (op != Op::barrier && op != Op::bcast) call.recv = buffer;
    if (info(op).reduces()) call.reduce_op = ReduceOp::sum;
    if (info(op).rooted()) call.root = 0;
    return {.comm = comm,
            .fingerprint = call,
            .site = Site{.file = "train.cpp", .line = line, .function = "step"},
            .label = op == Op::allgather ? "100%s%n ##gather" : ""};
}

void add_calls(TraceBuilder& builder, int32_t rank, CommId row, int64_t collectives, bool more_faults) {
    const std::array contexts{builder.context(rank, describe(0, Op::bcast, 16, 10)),
                              builder.context(rank, describe(row, Op::allgather, 512, 20)),
                              builder.context(rank, describe(0, Op::allreduce, 100, 30)),
                              builder.context(rank, describe(row, Op::allreduce, 4096, 40, Form::nonblocking)),
                              builder.context(rank, describe(0, Op::barrier, 0, 50))};
    const int64_t faulty = collectives * 7 / 10 / calls_per_step * calls_per_step + 2;
    const ContextId short_batch = builder.context(rank, describe(0, Op::allreduce, 77, 30));

    std::map<int64_t, ContextId> faults;
    if (rank == 2) faults[faulty] = short_batch;
    if (rank == 2 && more_faults) faults[collectives - calls_per_step + 2] = short_batch;
    if (rank == 3 && more_faults)
        faults[collectives * 9 / 10 / calls_per_step * calls_per_step] =
            builder.context(rank, describe(0, Op::bcast, 8, 10));

    Trace& trace = builder.trace();
    Process& process = trace.processes[rank];
    process.calls.reserve(collectives);
    std::array<int64_t, 2> next_seq{};
    for (int64_t index = 0; index < collectives; ++index) {
        const int64_t phase = index % calls_per_step;
        const int64_t start_ns = index * call_period_ns;
        const bool slow_stretch = index * 3 / collectives == 1;
        const auto jitter_ns = static_cast<int64_t>(hash_of(rank, index) % 60'000);
        const int64_t enter_ns = start_ns + (slow_stretch && rank == 5 ? 250'000 : 40'000 + jitter_ns);
        const int64_t exit_ns = start_ns + (phase == 3 ? call_period_ns + 390'000 : slow_stretch ? 330'000 : 180'000);
        if (phase == 0) process.steps.push_back({start_ns, static_cast<CallIndex>(index)});
        const ContextId context = faults.contains(index) ? faults[index] : contexts[phase];
        const CallRef call = trace.add_call(rank, context, next_seq[phase % 2]++, enter_ns);
        process.calls.set_exit(call.index, exit_ns);
    }
    process.last_seen_ns = (collectives + 1) * call_period_ns;
}

}  // namespace

Trace generated_run(int32_t ranks, int64_t collectives, bool more_faults) {
    TraceBuilder builder;
    builder.trace().run_id = "generated";
    std::vector<int32_t> all(ranks);
    std::iota(all.begin(), all.end(), 0);
    for (const int32_t rank : all) {
        builder.add_process({.rank = rank, .world_size = ranks, .ending = {EndKind::exited}});
    }
    builder.add_comm({.identity = 1, .name = "MPI_COMM_WORLD"}, all);
    for (int32_t first = 0; first < ranks; first += row_size) {
        const int32_t end = std::min(ranks, first + row_size);
        const std::string name = first == 0 ? "row %d ##0" : "row " + std::to_string(first / row_size);
        const CommId row = builder.add_comm({.identity = hash_of(first), .name = name, .parent = 0},
                                            {all.begin() + first, all.begin() + end});
        for (int32_t rank = first; rank < end; ++rank) add_calls(builder, rank, row, collectives, more_faults);
    }
    return std::move(builder.trace());
}

}  // namespace lockstep
