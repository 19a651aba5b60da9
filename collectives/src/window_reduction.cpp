// A piece of the window passes back and forth between two ranks. The giver offers its values in it. The owner replaces
// them with the result, and the giver replaces that with its next values. So a cache line carries data each time that
// it changes cores, which between cores without a common cache is twice as fast as separate room for the results.
#include "window_reduction.hpp"

#include <algorithm>
#include <functional>
#include <vector>

#include "exchange.hpp"
#include "kernels/host_kernels.hpp"
#include "memory.hpp"
#include "views.hpp"

namespace lockstep::collectives {
namespace {

using Counter = SharedWindow::Counter;

constexpr int64_t depth = SharedWindow::depth;
// About every millisecond.
constexpr int64_t steps_between_polls = 16;

// A reduction of host tensors, cut into steps. In each step every rank owns one box, which it combines for all.
struct WindowSteps {
    int64_t count = 0;
    Dtype dtype = Dtype::uint8;
    ReduceOp op = ReduceOp::sum;
    int contributors = 1;
    // This rank's part of an owner's box, which fits into a piece. Absent if the owner has no box in that step.
    std::function<TensorView(int64_t step, int owner)> input;
    // Where its result goes. It is asked for only where `gets_result` holds for this rank.
    std::function<TensorView(int64_t step, int owner)> output;
    std::function<bool(int rank, int owner)> gets_result;
};

class WindowReducer {
public:
    WindowReducer(const Call& call, SharedWindow& window, const WindowSteps& steps)
        : call_{call}, window_{window}, steps_{steps}, earlier_steps_{window.steps_done()} {}

    // Combining lags half a ring behind offering, so a rank waits only for one that is that far behind.
    void run() {
        for (int64_t step = 0; step < steps_.count + depth; ++step) {
            for (int distance = 1; distance < call_.size(); ++distance) {
                trade_with((call_.rank() + distance) % call_.size(), step);
            }
            if (exists(step)) window_.advance(Counter::offered);
            if (exists(step - depth / 2)) combine(step - depth / 2);
            if (step % steps_between_polls == steps_between_polls - 1) call_.transport().make_progress();
        }
    }

private:
    [[nodiscard]] bool exists(int64_t step) const { return step >= 0 && step < steps_.count; }

    void wait_for(int rank, Counter counter, int64_t step) const {
        window_.wait_for(rank, counter, earlier_steps_ + step + 1);
    }

    static void pack(const TensorView& box, char* piece) { copy_on_host(plan_copy(box, dense_like(box, piece, cpu))); }
    static void unpack(char* piece, const TensorView& box) {
        copy_on_host(plan_copy(dense_like(box, piece, cpu), box));
    }

    // Takes the result of the step that last used the piece, and offers this step's values.
    void trade_with(int owner, int64_t step) const {
        const int64_t last = step - depth;
        const bool takes = exists(last) && steps_.gets_result(call_.rank(), owner);
        const TensorView output = takes ? steps_.output(last, owner) : TensorView{};
        const TensorView input = exists(step) ? steps_.input(step, owner) : TensorView{};
        if (exists(last)) wait_for(owner, Counter::combined, last);

        char* const piece = window_.piece(call_.rank(), owner, step);
        if (!output.absent() && !input.absent() && output.contiguous() && input.contiguous()) {
            return empty_and_refill(piece, {output.data<char>(), static_cast<size_t>(output.bytes())},
                                    {input.data<char>(), static_cast<size_t>(input.bytes())});
        }
        if (!output.absent()) unpack(piece, output);
        if (!input.absent()) pack(input, piece);
    }

    void combine(int64_t step) {
        const TensorView input = steps_.input(step, call_.rank());
        if (!input.absent()) combine_box(step, input);
        window_.advance(Counter::combined);
    }

    void combine_box(int64_t step, const TensorView& input) {
        const int own = call_.rank();
        const TensorView output = steps_.gets_result(own, own) ? steps_.output(step, own) : TensorView{};
        const bool packs = !is_dense(input);
        const bool unpacks = !output.absent() && !is_dense(output);
        if ((packs || unpacks) && !dense_.data()) dense_ = Scratch{Memory::host, 0, window_.piece_bytes()};
        if (packs) pack(input, dense_.data());

        sources_.clear();
        results_.clear();
        for (int giver = 0; giver < call_.size(); ++giver) {
            if (giver == own) {
                sources_.push_back(packs ? dense_.data() : input.data());
                if (!output.absent()) results_.push_back(unpacks ? dense_.data() : output.data());
                continue;
            }
            wait_for(giver, Counter::offered, step);
            char* const piece = window_.piece(giver, own, step);
            sources_.push_back(piece);
            if (steps_.gets_result(giver, own)) results_.push_back(piece);
        }
        combine_on_host({sources_, results_, input.elements(), steps_.contributors, steps_.dtype, steps_.op});
        if (unpacks) unpack(dense_.data(), output);
    }

    const Call& call_;
    SharedWindow& window_;
    const WindowSteps& steps_;
    int64_t earlier_steps_;
    Scratch dense_;  // for this rank's own box
    std::vector<const void*> sources_;
    std::vector<void*> results_;
};

void reduce_in_window(const Call& call, SharedWindow& window, const WindowSteps& steps) {
    try {
        WindowReducer{call, window, steps}.run();
    } catch (...) {
        window.abandon();
        throw;
    }
}

// Even a tensor that would fit into one piece is shared among all ranks.
int64_t window_box_elements(const Call& call, const SharedWindow& window, const TensorView& input) {
    const int64_t most_bytes = std::min(window.piece_bytes(), chunk_bytes_for(call.options()));
    return std::min(most_bytes / size_of(input.dtype()), (input.elements() + call.size() - 1) / call.size());
}

}  // namespace

void reduce_tensor_in(SharedWindow& window, const Call& call, const TensorView& input, const TensorView& output,
                      const Reduction& reduction, AxisSet fast_axes) {
    const Tiling tiling{input.shape(), window_box_elements(call, window, input), fast_axes};
    const auto boxes_of = [&](const TensorView& whole) {
        return [&](int64_t step, int owner) {
            const int64_t index = step * call.size() + owner;
            return index < tiling.count() ? tiling.box(whole, index) : TensorView{};
        };
    };
    reduce_in_window(call, window,
                     {.count = (tiling.count() + call.size() - 1) / call.size(),
                      .dtype = input.dtype(),
                      .op = reduction.op,
                      .contributors = reduction.contributors,
                      .input = boxes_of(input),
                      .output = boxes_of(output),
                      .gets_result = [&](int rank, int) {
                          return reduction.root == Reduction::everywhere || reduction.root == rank;
                      }});
}

void reduce_blocks_in(SharedWindow& window, const Call& call, const TensorView& input, std::span<const int64_t> lengths,
                      const TensorView& output, ReduceOp op, AxisSet fast_axes) {
    const std::vector<Block> blocks = cut_into_blocks(input, lengths);
    std::vector<Tiling> tilings;
    WindowSteps steps{.dtype = input.dtype(), .op = op, .contributors = call.size()};
    for (const Block& block : blocks) {
        tilings.emplace_back(block.view.shape(), window_box_elements(call, window, input), fast_axes);
        steps.count = std::max(steps.count, tilings.back().count());
    }
    steps.input = [&](int64_t step, int owner) {
        return step < tilings[owner].count() ? tilings[owner].box(blocks[owner].view, step) : TensorView{};
    };
    steps.output = [&](int64_t step, int owner) { return tilings[owner].box(output, step); };
    steps.gets_result = [](int rank, int owner) { return rank == owner; };
    reduce_in_window(call, window, steps);
}

}  // namespace lockstep::collectives
