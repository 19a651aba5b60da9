#include "reduction.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include "digest.hpp"
#include "exchange.hpp"
#include "staging.hpp"
#include "tiling.hpp"
#include "window_reduction.hpp"

namespace lockstep::collectives {
namespace {

// Up to this, latency counts for more than bytes.
constexpr int64_t small_bytes = 64 << 10;

// The transport's own form of a reduction, where it has one that can be trusted. MPI libraries compare unsigned numbers
// as signed, saturate narrow integers, lose a NaN in min and max depending on the order, and know no 16-bit floats.
inline std::optional<NativeReduction> native_form(int64_t elements, Dtype dtype, ReduceOp op) {
    const bool adds = op == ReduceOp::sum || op == ReduceOp::mean;
    const bool compares = op == ReduceOp::min || op == ReduceOp::max;
    const ReduceOp native_op = adds ? ReduceOp::sum : op;
    switch (dtype) {
        case Dtype::int32:
        case Dtype::int64:
            if (op == ReduceOp::mean) break;
            return NativeReduction{elements, dtype, op};
        case Dtype::uint32:
        case Dtype::uint64:
            if (compares || op == ReduceOp::mean) break;
            return NativeReduction{elements, dtype == Dtype::uint32 ? Dtype::int32 : Dtype::int64, op};
        case Dtype::float32:
        case Dtype::float64:
            if (compares) break;
            return NativeReduction{elements, dtype, native_op};
        case Dtype::complex64:
        case Dtype::complex128:
            if (!adds) break;
            return NativeReduction{2 * elements, dtype == Dtype::complex64 ? Dtype::float32 : Dtype::float64,
                                   native_op};
        default: break;
    }
    return std::nullopt;
}

// Reduces dense chunks with the library's own kernels, using the transport only to move bytes.
class OwnReducer {
public:
    OwnReducer(Transport& transport, const Stage& stage, Dtype dtype, const Reduction& reduction, int64_t most_elements)
        : transport_{transport}, stage_{stage}, dtype_{dtype}, reduction_{reduction} {
        const int64_t ranks = transport.size();
        gathers_ = most_elements * size_of(dtype) * ranks <= small_bytes;
        pieces_ =
            stage.wire_scratch(gathers_ ? small_bytes : (most_elements + ranks - 1) / ranks * ranks * size_of(dtype));
        if (!gathers_) transport.prepare_exchanges();
    }

    void reduce(const Message& chunk) const { gathers_ ? gather_and_combine(chunk) : share_out_and_combine(chunk); }

private:
    void combine_into(void* result, int64_t bytes) const {
        stage_.combine({pieces_.data(), result, bytes / size_of(dtype_), transport_.size(), reduction_.contributors,
                        dtype_, reduction_.op});
    }

    void gather_and_combine(const Message& chunk) const {
        stage_.copy_wire(pieces_.data() + transport_.rank() * chunk.bytes, chunk.data, chunk.bytes);
        transport_.all_gather(pieces_.data(), std::vector<int64_t>(transport_.size(), chunk.bytes));
        combine_into(chunk.data, chunk.bytes);
    }

    // Each rank combines one segment of the chunk, and then hands it to those who need it.
    void share_out_and_combine(const Message& chunk) const {
        const int rank = transport_.rank();
        std::vector<int64_t> segment_bytes = split_evenly(chunk.bytes / size_of(dtype_), transport_.size());
        for (int64_t& length : segment_bytes) length *= size_of(dtype_);
        const int64_t own_bytes = segment_bytes[rank];

        std::vector<Message> other_segments;
        std::vector<Message> pieces;
        Message own_segment;
        char* next = static_cast<char*>(chunk.data);
        for (int peer = 0; peer < transport_.size(); next += segment_bytes[peer++]) {
            if (peer == rank) own_segment = {next, own_bytes, reduction_.root};
            if (peer != rank && segment_bytes[peer] > 0) other_segments.push_back({next, segment_bytes[peer], peer});
            if (peer != rank && own_bytes > 0) pieces.push_back({pieces_.data() + peer * own_bytes, own_bytes, peer});
        }
        transport_.exchange(other_segments, pieces);
        stage_.copy_wire(pieces_.data() + rank * own_bytes, own_segment.data, own_bytes);
        combine_into(own_segment.data, own_bytes);

        if (reduction_.root == Reduction::everywhere) {
            transport_.all_gather(chunk.data, segment_bytes);
        } else if (reduction_.root == rank) {
            transport_.exchange({}, other_segments);
        } else if (own_bytes > 0) {
            transport_.exchange({&own_segment, 1}, {});
        }
    }

    Transport& transport_;
    const Stage& stage_;
    Dtype dtype_;
    Reduction reduction_;
    bool gathers_;
    Scratch pieces_;
};

bool keeps_a_chunk_in_flight(const Call& call, const Survey& ranks) {
    // Open MPI's nonblocking reductions do not take GPU memory, even where its blocking ones do.
    if (ranks.any_gpu && call.transport().reads_gpu_memory()) return false;
    const Pipelining wish = call.options().pipelining;
    return wish == Pipelining::always || (wish == Pipelining::across_nodes && !ranks.one_node);
}

// Unless the transport reduces them `natively`, the library's own kernels combine the chunks.
void reduce_in_chunks(const Call& call, const TensorView& input, const TensorView& output, const Reduction& reduction,
                      const Survey& ranks, bool natively) {
    Transport& transport = call.transport();
    const Dtype dtype = input.dtype();
    const Tiling tiling{input.shape(), chunk_bytes_for(call.options(), ranks) / size_of(dtype), ranks.fast_axes};
    Stage stage{input, output, transport.reads_gpu_memory(), call.options().stream};
    const auto output_box = [&](int64_t step) { return output.absent() ? output : tiling.box(output, step); };
    const auto native = [&](const Message& chunk) {
        return *native_form(chunk.bytes / size_of(dtype), dtype, reduction.op);
    };
    const auto divide = [&](const Message& chunk) {
        if (reduction.op != ReduceOp::mean) return;
        stage.combine(
            {chunk.data, chunk.data, chunk.bytes / size_of(dtype), 1, reduction.contributors, dtype, reduction.op});
    };

    Steps steps{.count = tiling.count(),
                .slot_bytes = padded_bytes(tiling.box_elements() * size_of(dtype)),
                .prepare = [&](int64_t step, StepBuffers& buffers) {
                    buffers.update(tiling.box(input, step), output_box(step));
                }};
    std::optional<OwnReducer> own;
    if (!natively) {
        own.emplace(transport, stage, dtype, reduction, tiling.box_elements());
        steps.communicate = [&](StepBuffers& buffers) { own->reduce(buffers.receives[0]); };
    } else if (reduction.root != Reduction::everywhere) {
        steps.slot_bytes *= 2;
        steps.prepare = [&](int64_t step, StepBuffers& buffers) {
            buffers.send(tiling.box(input, step));
            if (!output.absent()) buffers.receive(output_box(step), input.data() == output.data());
        };
        steps.communicate = [&](StepBuffers& buffers) {
            void* const result = output.absent() ? nullptr : buffers.receives[0].data;
            transport.reduce(buffers.sends[0].data, result, native(buffers.sends[0]), reduction.root);
            if (result) divide(buffers.receives[0]);
        };
    } else if (tiling.count() > 1 && keeps_a_chunk_in_flight(call, ranks)) {
        steps.communicate = [&](StepBuffers& buffers) {
            transport.start_all_reduce(buffers.receives[0].data, native(buffers.receives[0]));
        };
        steps.complete = [&](StepBuffers& buffers) {
            transport.finish_all_reduce();
            divide(buffers.receives[0]);
        };
    } else {
        steps.communicate = [&](StepBuffers& buffers) {
            transport.all_reduce(buffers.receives[0].data, native(buffers.receives[0]));
            divide(buffers.receives[0]);
        };
    }
    stage.run(steps);
}

// Without the agreement step the ranks' arguments may differ, and their counts in the window must never drift apart.
Survey survey_for(const Call& call, const TensorView& input, const TensorView& output, int root,
                  std::span<const int64_t> lengths = {}) {
    Digest task;
    for (const std::span<const int64_t> numbers : {input.shape(), lengths}) {
        for (const int64_t number : numbers) task.add(number);
    }
    task.add(static_cast<uint64_t>(input.dtype()));
    task.add(root);
    task.add(call.options().chunk_bytes);
    task.add(static_cast<uint64_t>(call.options().pipelining));
    return survey(call.transport(), input.dimensions(), input, output, task.value());
}

// The same on all ranks.
bool suits_a_window(const Call& call, const Survey& ranks) {
    return call.size() > 1 && call.transport().allows_window() && ranks.one_node && !ranks.any_gpu && ranks.same_task &&
           call.options().pipelining != Pipelining::always;
}

bool is_small(const TensorView& tensor, const Options& options) {
    return tensor.bytes() <= small_bytes && options.chunk_bytes <= 0;
}

bool is_plain_memory(const TensorView& view) {
    return view.data() && view.device().device_type == kDLCPU && is_dense(view);
}

struct WriteIdentity {
    template <typename Number, ReduceOp op>
    static Number identity() {
        using Limits = std::numeric_limits<Number>;
        if (op == ReduceOp::min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
        if (op == ReduceOp::max) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
        // Adding +0.0 would turn -0.0 into +0.0.
        return op == ReduceOp::prod ? Number{1} : static_cast<Number>(-0.0);
    }

    template <typename T, ReduceOp op>
    static void run(unsigned char* bytes) {
        T value{};
        if constexpr (std::is_arithmetic_v<T>) {
            value = identity<T, op>();
        } else if constexpr (std::is_same_v<T, Boolean>) {
            value.byte = op == ReduceOp::prod || op == ReduceOp::min;
        } else if constexpr (sizeof(T) == 2) {
            value = Arithmetic<T, op>::narrow(identity<float, op>(), 1);
        } else {
            value = {identity<decltype(T::real), op>(), -0.0};
        }
        std::memcpy(bytes, &value, sizeof value);
    }
};

}  // namespace

std::optional<NativeReduction> direct_form(const TensorView& input, const TensorView& output, ReduceOp op,
                                           const Options& options) {
    if (op >= ReduceOp::mean || input.elements() == 0 || !is_small(input, options)) return std::nullopt;
    if (!is_plain_memory(output) || output.read_only()) return std::nullopt;
    if (&input != &output && !(is_plain_memory(input) && input.dtype() == output.dtype() &&
                               std::ranges::equal(input.shape(), output.shape()))) {
        return std::nullopt;
    }
    return native_form(input.elements(), input.dtype(), op);
}

void reduce_tensor(const Call& call, const TensorView& input, const TensorView& output, const Reduction& reduction) {
    if (input.elements() == 0) return;
    if (reduction.root == Reduction::everywhere) {
        const std::optional<NativeReduction> direct = direct_form(input, output, reduction.op, call.options());
        if (direct) return reduce_directly(call, input, output, *direct);
    }
    const bool has_native_form = native_form(1, input.dtype(), reduction.op).has_value();
    if (is_small(input, call.options())) return reduce_in_chunks(call, input, output, reduction, {}, has_native_form);

    Survey ranks = survey_for(call, input, output, reduction.root);
    // Any order of the elements will do if all ranks take the same, and memory order needs no packing.
    if (ranks.laid_out_alike) ranks.fast_axes = 0;
    const TensorView from = ranks.laid_out_alike ? in_memory_order_of(input, input) : input;
    const TensorView to = ranks.laid_out_alike ? in_memory_order_of(input, output) : output;
    if (!suits_a_window(call, ranks)) return reduce_in_chunks(call, from, to, reduction, ranks, has_native_form);

    SharedWindow* const window = SharedWindow::of(call.transport(), input.bytes());
    // The last bits of a result must not depend on whether the group has a window.
    const bool order_matters = call.size() > 2 && input.dtype() >= Dtype::float16;
    const bool natively = has_native_form && !window && !order_matters;
    if (has_native_form && !natively) call.show_input(input);
    if (window) return reduce_tensor_in(*window, call, from, to, reduction, ranks.fast_axes);
    reduce_in_chunks(call, from, to, reduction, ranks, natively);
}

void reduce_blocks(const Call& call, const TensorView& input, std::span<const int64_t> lengths,
                   const TensorView& output, ReduceOp op) {
    if (input.elements() == 0) return;
    Transport& transport = call.transport();
    const Dtype dtype = input.dtype();
    const Survey ranks = survey_for(call, input, output, Reduction::everywhere, lengths);
    if (!is_small(input, call.options()) && suits_a_window(call, ranks)) {
        SharedWindow* const window = SharedWindow::of(transport, input.bytes());
        if (window) return reduce_blocks_in(*window, call, input, lengths, output, op, ranks.fast_axes);
    }
    const int64_t most_elements = piece_bytes_for(call.options(), call.size()) / size_of(dtype);
    const std::vector<Block> blocks = cut_into_blocks(input, lengths);
    const Tiling own_tiling{output.shape(), most_elements, ranks.fast_axes};
    std::vector<Tiling> tilings;
    Steps steps{.slot_bytes = padded_bytes(own_tiling.box_elements() * size_of(dtype))};
    for (const Block& block : blocks) {
        const Tiling& tiling = tilings.emplace_back(block.view.shape(), most_elements, ranks.fast_axes);
        steps.count = std::max(steps.count, tiling.count());
        steps.slot_bytes += padded_bytes(tiling.box_elements() * size_of(dtype));
    }

    Stage stage{input, output, transport.reads_gpu_memory(), call.options().stream};
    const Scratch pieces = stage.wire_scratch(own_tiling.box_elements() * size_of(dtype) * call.size());
    steps.prepare = [&](int64_t step, StepBuffers& buffers) {
        for (int peer = 0; peer < call.size(); ++peer) {
            if (step >= tilings[peer].count()) continue;
            const TensorView box = tilings[peer].box(blocks[peer].view, step);
            if (peer == call.rank()) {
                buffers.update(box, own_tiling.box(output, step));
            } else {
                buffers.send(box).peer = peer;
            }
        }
    };
    steps.communicate = [&](StepBuffers& buffers) {
        if (buffers.receives.empty()) return transport.exchange(buffers.sends, {});
        const Message& own = buffers.receives[0];
        std::vector<Message> arrivals;
        for (int peer = 0; peer < call.size(); ++peer) {
            if (peer != call.rank()) arrivals.push_back({pieces.data() + peer * own.bytes, own.bytes, peer});
        }
        transport.exchange(buffers.sends, arrivals);
        stage.copy_wire(pieces.data() + call.rank() * own.bytes, own.data, own.bytes);
        stage.combine({pieces.data(), own.data, own.bytes / size_of(dtype), call.size(), call.size(), dtype, op});
    };
    transport.prepare_exchanges();
    stage.run(steps);
}

Identity::Identity(Dtype dtype, ReduceOp op) { run_for<WriteIdentity>(dtype, op, &bytes[0]); }

}  // namespace lockstep::collectives
