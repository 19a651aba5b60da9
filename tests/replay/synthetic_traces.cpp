// Writes traces that no job on a test machine could record: synthetic_traces NAME TRACE
#include <cstdio>
#include <functional>
#include <map>
#include <numeric>

#include "model/trace_builder.hpp"
#include "store/trace_file.hpp"

namespace lockstep {
namespace {

// A rank's call in one round; nothing if it makes none.
using Round = std::function<std::optional<Fingerprint>(int32_t rank)>;

Buffer buffer(int64_t count, Dtype dtype = Dtype::float32, Device device = {Memory::host}) {
    return {.count = count, .type = basic_datatype(dtype), .device = device};
}

Fingerprint allreduce(const Buffer& data, Api api = Api::mpi, ReduceOp op = ReduceOp::sum) {
    return {.op = Op::allreduce, .api = api, .reduce_op = op, .send = data, .recv = data};
}

Fingerprint bcast(int64_t count, int32_t root) {
    return {.op = Op::bcast, .root = root, .send = buffer(count, Dtype::int32)};
}

// Two elements from each rank, but `odd_count` from one.
Buffer count_vector(int32_t ranks, int32_t odd_peer, int64_t odd_count) {
    PeerBlocks blocks;
    blocks.append({2, 0}, odd_peer, 2);
    blocks.append({odd_count, 2 * odd_peer});
    blocks.append({2, 2 * odd_peer + odd_count}, ranks - odd_peer - 1, 2);
    return {.type = basic_datatype(Dtype::float32), .blocks = std::make_shared<const PeerBlocks>(blocks)};
}

Trace job(int32_t ranks, const std::vector<Round>& rounds, const std::string& text = "solver.c") {
    TraceBuilder builder;
    std::vector<int32_t> everyone(ranks);
    std::iota(everyone.begin(), everyone.end(), 0);
    for (const int32_t rank : everyone) {
        builder.add_process(
            {.rank = rank, .world_size = ranks, .program = text, .library = text, .ending = {EndKind::exited}});
    }
    builder.trace().command = text;
    const CommId world =
        builder.add_comm({.identity = 1, .name = text == "solver.c" ? "MPI_COMM_WORLD" : text}, everyone);
    for (const int32_t rank : everyone) {
        int64_t seq = 0;
        for (int32_t round = 0; round <= std::ssize(rounds); ++round) {
            const auto call = round < std::ssize(rounds) ? rounds[round](rank) : Fingerprint{.op = Op::finalize};
            if (!call) continue;
            const ContextId context = builder.context(rank, {world, *call, Site{text, 10 + round, text}, {}, text});
            const CallRef made = builder.trace().add_call(rank, context, seq++, 1000 * round);
            builder.trace().processes[rank].calls.set_exit(made.index, 1000 * round + 500);
        }
    }
    return std::move(builder.trace());
}

Trace large_count_mismatch() {
    return job(4096, {[](int32_t) { return bcast(4, 0); },
                      [](int32_t rank) { return allreduce(buffer(rank == 3001 ? 77 : 100)); }});
}

// Rank 700 sends rank 3001 more than that expects.
Trace large_pair_mismatch() {
    return job(4096, {[](int32_t rank) {
                   return Fingerprint{.op = Op::alltoallv,
                                      .send = count_vector(4096, 3001, rank == 700 ? 5 : 2),
                                      .recv = count_vector(4096, 1, 2)};
               }});
}

Trace large_wrong_root() {
    return job(4096, {[](int32_t rank) { return bcast(4, rank == 4000 ? 4000 : 2222); }});
}

Trace petabyte() {
    return job(2, {[](int32_t) { return allreduce(buffer(int64_t{1} << 48)); }});
}

Trace overflowing_size() {
    return job(2, {[](int32_t) { return allreduce(buffer(INT64_MAX / 2, Dtype::complex128)); }});
}

// Text that a shell, a C compiler, Python, a terminal or a format string might take for more than text.
Trace odd_text() {
    const std::string text = "*/ $(touch marker) `touch marker`\n#error \"\"\" {} %n \x1b[31m \xff ?\?/\\";
    return job(3, {[](int32_t rank) { return allreduce(buffer(4, rank == 1 ? Dtype::int32 : Dtype::float32)); }}, text);
}

Trace nccl_on_gpus() {
    std::vector<Round> rounds;
    for (const Dtype dtype : {Dtype::float16, Dtype::bfloat16, Dtype::float8_e4m3, Dtype::float32, Dtype::int8}) {
        for (const ReduceOp op : {ReduceOp::sum, ReduceOp::prod, ReduceOp::min, ReduceOp::mean}) {
            rounds.emplace_back([=](int32_t rank) {
                Fingerprint call =
                    allreduce(buffer(50, dtype, {Memory::cuda, static_cast<int16_t>(rank)}), Api::nccl, op);
                call.only_enqueued = true;
                return call;
            });
        }
    }
    return job(3, rounds);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
    using namespace lockstep;
    const std::map<std::string, Trace (*)()> makers{
        {"large_count_mismatch", large_count_mismatch},
        {"large_pair_mismatch", large_pair_mismatch},
        {"large_wrong_root", large_wrong_root},
        {"petabyte", petabyte},
        {"overflowing_size", overflowing_size},
        {"odd_text", odd_text},
        {"nccl_on_gpus", nccl_on_gpus},
    };
    if (argc != 3 || !makers.contains(argv[1])) {
        std::fputs("usage: synthetic_traces NAME TRACE\n", stderr);
        return 2;
    }
    write_trace(argv[2], makers.at(argv[1])());
}
