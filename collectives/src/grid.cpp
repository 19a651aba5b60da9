#include "lockstep/collectives/grid.hpp"

#include <algorithm>
#include <numeric>

#include "arguments.hpp"
#include "exchange.hpp"
#include "operation_table.hpp"
#include "staging.hpp"

namespace lockstep::collectives {
namespace {

// On two ranks both neighbours are the same rank, so a message says which way it travels.
constexpr int downwards = 1;
constexpr int upwards = 2;

}  // namespace

Grid::Grid(Group group, std::array<int64_t, 3> shape, Dtype dtype, const GridOptions& options, const Output& storage)
    : group_{std::move(group)}, shape_{shape}, options_{options} {
    if (!group_.is_member()) return;
    settings_ = "grid=" + std::string{name_of(dtype)} + shape_text(shape) +
                " overlap=" + std::to_string(options.overlap) + (options.periodic ? " periodic" : " not periodic");
    const Terms terms{.operation = operation::grid_create, .settings = settings_.c_str()};
    Call call{group_, terms, options_.calls, __builtin_return_address(0)};
    call.agree([&] {
        const TensorView whole{nullptr, dtype, shape, {}, options.device};
        const std::vector<int64_t> slabs = split_evenly(shape[0], call.size());
        if (options.overlap < 0 || options.overlap > slabs.back()) {
            reject("an overlap of " + std::to_string(options.overlap) + " does not fit: the thinnest slab of " +
                   shape_text(shape) + " on " + std::to_string(call.size()) + " ranks allows 0 to " +
                   std::to_string(slabs.back()));
        }
        first_plane_ = std::reduce(slabs.begin(), slabs.begin() + call.rank());
        planes_ = slabs[call.rank()];
        local_ = place_output(storage, dtype, shape_with_rows(whole, planes_ + 2 * options.overlap), whole);
        check_writable(local_, "grid");
    });
    const std::complex<double> zero;
    fill(local_, &zero, options_.calls.stream);
}

TensorView Grid::interior() const { return local_.absent() ? TensorView{} : local_.sliced(0, overlap(), planes_); }

void Grid::scatter(const TensorView& whole, Root root) {
    if (!group_.is_member()) return;
    const Terms terms{operation::grid_scatter, if_root(group_, root, whole), &local_, {}, root, settings_.c_str()};
    Call call{group_, terms, options_.calls, __builtin_return_address(0)};
    SafeInput source{whole};
    call.agree([&] {
        if (!call.at_root()) return;
        check_readable(whole, "whole grid");
        if (whole.dtype() != local_.dtype() || !std::ranges::equal(whole.shape(), shape_)) {
            reject("the whole grid is " + tensor_text(whole) + ", but must be " + std::string{name_of(local_.dtype())} +
                   shape_text(shape_));
        }
        check_output(local_, local_.dtype(), local_.shape(), whole);
        source.keep_apart_from(local_, options_.calls.stream);
    });
    Exchange exchange{.receives = {{interior(), call.root()}},
                      .fast_axes = common_fast_axes(call, 3, call.at_root() ? source.view() : TensorView{}, local_)};
    if (call.at_root()) exchange.sends = cut_into_blocks(source.view(), split_evenly(shape_[0], call.size()));
    run_exchange(call, exchange);
    exchange_halos(call);
}

void Grid::synchronize() {
    if (!group_.is_member()) return;
    const Terms terms{.operation = operation::grid_synchronize, .input = &local_, .settings = settings_.c_str()};
    Call call{group_, terms, options_.calls, __builtin_return_address(0)};
    call.agree([&] {
        if (overlap() == 0)
            reject("the grid has no overlap, so there is nothing to synchronize", ErrorKind::unsupported);
    });
    exchange_halos(call);
}

Tensor Grid::gather(Root root, const Output& output) const {
    if (!group_.is_member()) return {};
    const TensorView slab = interior();
    const Terms terms{operation::grid_gather, &slab, &output.into, {}, root, settings_.c_str()};
    Call call{group_, terms, options_.calls, __builtin_return_address(0)};
    Tensor whole;
    SafeInput source{slab};
    call.agree([&] {
        if (!call.at_root()) return;
        whole = place_output(output, local_.dtype(), shape_, local_);
        source.keep_apart_from(whole, options_.calls.stream);
    });
    Exchange exchange{.sends = {{source.view(), call.root()}}, .fast_axes = common_fast_axes(call, 3, slab, whole)};
    if (call.at_root()) exchange.receives = cut_into_blocks(whole, split_evenly(shape_[0], call.size()));
    run_exchange(call, exchange);
    return whole;
}

// Not a neighbourhood collective: both MPIs swap the halos of a periodic dimension with one or two ranks.
void Grid::exchange_halos(const Call& call) {
    const auto planes_from = [&](int64_t first) { return local_.sliced(0, first, overlap()); };
    const int below = (call.rank() + call.size() - 1) % call.size();
    const int above = (call.rank() + 1) % call.size();
    Exchange exchange{.most_peers = 2};
    if (options_.periodic || call.rank() > 0) {
        exchange.sends.push_back({planes_from(overlap()), below, downwards});
        exchange.receives.push_back({planes_from(0), below, upwards});
    }
    if (options_.periodic || call.rank() + 1 < call.size()) {
        exchange.sends.push_back({planes_from(planes_), above, upwards});
        // In the order in which they are sent, for a transport that has no tags.
        exchange.receives.insert(exchange.receives.begin(), {planes_from(overlap() + planes_), above, downwards});
    }
    run_exchange(call, exchange);
}

}  // namespace lockstep::collectives
