// A piece of the window passes back and forth between two ranks. The giver offers its values in it. The owner replaces
// them with the result, and the giver replaces that with its next values. So a cache line carries data each time that
// it changes cores, which between cores without a common cache is twice as fast as separate room for the results.
#include "window_reduction.hpp"

#include <vector>

#include "kernels/host_kernels.hpp"
#include "memory.hpp"
#include "views.hpp"

namespace lockstep::collectives {
namespace {

using Counter = SharedWindow::Counter;

constexpr int64_t depth = SharedWindow::depth;
// About every millisecond.
constexpr int64_t steps_between_polls = 16;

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

}  // namespace

void reduce_in_window(const Call& call, SharedWindow& window, const WindowSteps& steps) {
    try {
        WindowReducer{call, window, steps}.run();
    } catch (...) {
        window.abandon();
        throw;
    }
}

}  // namespace lockstep::collectives
