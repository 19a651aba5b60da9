#include "exchange.hpp"

#include <algorithm>

#include "staging.hpp"

namespace lockstep::collectives {
namespace {

// A block with the way it is cut.
struct Stream {
    const Block& block;
    Tiling tiling;
};

void address(Message& message, const Block& block) {
    message.peer = block.peer;
    message.tag = block.tag;
}

void copy_own_blocks(const Call& call, const Exchange& exchange) {
    for (const Block& sent : exchange.sends) {
        if (sent.peer != call.rank()) continue;
        for (const Block& received : exchange.receives) {
            if (received.peer == sent.peer && received.tag == sent.tag)
                copy(sent.view, received.view, call.options().stream);
        }
    }
}

}  // namespace

std::vector<Block> cut_into_blocks(const TensorView& tensor, std::span<const int64_t> lengths) {
    const TensorView rows = as_rows(tensor);
    std::vector<Block> blocks;
    blocks.reserve(lengths.size());
    int64_t first = 0;
    for (const int64_t length : lengths) {
        blocks.push_back({rows.sliced(0, first, length), static_cast<int>(blocks.size())});
        first += length;
    }
    return blocks;
}

std::vector<int64_t> output_lengths(const Call& call, const Output& output) {
    std::vector<int64_t> lengths = call.collect(output.into.absent() ? -1 : output.into.rows());
    if (std::ranges::min(lengths) < 0) lengths.clear();
    return lengths;
}

int64_t piece_bytes_for(const Options& options, int peers) {
    constexpr int64_t for_all_peers = 3 << 20;
    constexpr int64_t worth_a_message = 8 << 10;
    if (options.chunk_bytes > 0) return chunk_bytes_for(options);
    return std::clamp(for_all_peers / peers, worth_a_message, chunk_bytes_for(options));
}

void run_exchange(const Call& call, const Exchange& exchange) {
    call.transport().prepare_exchanges();
    copy_own_blocks(call, exchange);

    const int64_t piece_bytes =
        piece_bytes_for(call.options(), exchange.most_peers > 0 ? exchange.most_peers : call.size());
    Steps steps;
    const auto streams_of = [&](const std::vector<Block>& blocks) {
        std::vector<Stream> streams;
        for (const Block& block : blocks) {
            if (block.peer == call.rank() || block.view.elements() == 0) continue;
            const int64_t item = size_of(block.view.dtype());
            streams.push_back({block, Tiling{block.view.shape(), piece_bytes / item, exchange.fast_axes}});
            steps.count = std::max(steps.count, streams.back().tiling.count());
            steps.slot_bytes += padded_bytes(streams.back().tiling.box_elements() * item);
        }
        return streams;
    };
    const std::vector<Stream> outgoing = streams_of(exchange.sends);
    const std::vector<Stream> incoming = streams_of(exchange.receives);

    steps.prepare = [&](int64_t step, StepBuffers& buffers) {
        for (const auto& [block, tiling] : outgoing) {
            if (step < tiling.count()) address(buffers.send(tiling.box(block.view, step)), block);
        }
        for (const auto& [block, tiling] : incoming) {
            if (step < tiling.count()) address(buffers.receive(tiling.box(block.view, step)), block);
        }
    };
    steps.communicate = [&](StepBuffers& buffers) { call.transport().exchange(buffers.sends, buffers.receives); };
    const auto sample = [](const std::vector<Stream>& streams) {
        return streams.empty() ? TensorView{} : streams[0].block.view;
    };
    Stage{sample(outgoing), sample(incoming), call.transport().reads_gpu_memory(), call.options().stream}.run(steps);
}

AxisSet common_fast_axes(const Call& call, int dimensions, const TensorView& input, const TensorView& output) {
    return dimensions > 1 ? survey(call.transport(), dimensions, input, output).fast_axes : 0;
}

void broadcast_tensor(const Call& call, const TensorView& tensor) {
    if (tensor.elements() == 0) return;
    const bool chunked = tensor.bytes() > chunk_bytes_for(call.options());
    const Survey ranks = chunked ? survey(call.transport(), tensor.dimensions(), tensor, {}) : Survey{};
    const bool reorders = chunked && ranks.laid_out_alike;
    const TensorView ordered = reorders ? in_memory_order_of(tensor, tensor) : tensor;
    const int64_t item = size_of(tensor.dtype());
    const Tiling tiling{ordered.shape(), chunk_bytes_for(call.options(), ranks) / item, reorders ? 0 : ranks.fast_axes};
    Stage{tensor, {}, call.transport().reads_gpu_memory(), call.options().stream}.run({
        .count = tiling.count(),
        .slot_bytes = padded_bytes(tiling.box_elements() * item),
        .prepare =
            [&](int64_t step, StepBuffers& buffers) {
                const TensorView box = tiling.box(ordered, step);
                call.at_root() ? buffers.send(box) : buffers.receive(box);
            },
        .communicate =
            [&](StepBuffers& buffers) {
                const Message& chunk = call.at_root() ? buffers.sends[0] : buffers.receives[0];
                call.transport().broadcast(chunk.data, chunk.bytes, call.root());
            },
    });
}

void share_blocks(const Call& call, const TensorView& joined, std::span<const int64_t> lengths) {
    if (joined.elements() == 0) return;
    if (joined.bytes() > chunk_bytes_for(call.options())) {
        Exchange exchange{.receives = cut_into_blocks(joined, lengths),
                          .fast_axes = common_fast_axes(call, joined.dimensions(), joined, {})};
        for (int peer = 0; peer < call.size(); ++peer)
            exchange.sends.push_back({exchange.receives[call.rank()].view, peer});
        return run_exchange(call, exchange);
    }
    // The transport's own all-gather needs far fewer messages.
    std::vector<int64_t> block_bytes(lengths.begin(), lengths.end());
    for (int64_t& length : block_bytes) length *= joined.bytes() / joined.rows();
    Stage{joined, {}, call.transport().reads_gpu_memory(), call.options().stream}.run({
        .count = 1,
        .slot_bytes = padded_bytes(joined.bytes()),
        .prepare = [&](int64_t, StepBuffers& buffers) { buffers.update(joined, joined); },
        .communicate =
            [&](StepBuffers& buffers) { call.transport().all_gather(buffers.receives[0].data, block_bytes); },
    });
}

}  // namespace lockstep::collectives
