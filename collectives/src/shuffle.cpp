#include <algorithm>
#include <bit>
#include <numeric>

#include "arguments.hpp"
#include "digest.hpp"
#include "exchange.hpp"
#include "operation_table.hpp"
#include "staging.hpp"

namespace lockstep::collectives {
namespace {

// A seeded permutation that any rank can evaluate at any row, in either direction, without storing it: a Feistel
// network over a power of two, applied again until the result is in range. Users keep seeds, so it must never change.
class Permutation {
public:
    Permutation(uint64_t seed, int64_t size)
        : size_{static_cast<uint64_t>(size)},
          half_bits_{std::max(3, (static_cast<int>(std::bit_width(size_)) + 1) / 2)} {
        for (uint64_t& key : keys_) key = scramble(seed += 0x9e3779b97f4a7c15);
    }

    [[nodiscard]] int64_t source_of(int64_t row) const { return walk(row, false); }
    [[nodiscard]] int64_t destination_of(int64_t row) const { return walk(row, true); }

private:
    static constexpr int rounds = 8;

    [[nodiscard]] int64_t walk(uint64_t row, bool backwards) const {
        const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
        do {
            uint64_t halves[] = {row & mask, row >> half_bits_};
            for (int done = 0; done < rounds; ++done) {
                const int round = backwards ? rounds - 1 - done : done;
                halves[round % 2] ^= scramble(halves[1 - round % 2] ^ keys_[round]) & mask;
            }
            row = halves[0] | halves[1] << half_bits_;
        } while (row >= size_);
        return static_cast<int64_t>(row);
    }

    uint64_t size_;
    int half_bits_;
    uint64_t keys_[rounds];
};

// This rank's rows in the order in which they travel: by peer, and then by their place before the shuffle.
struct Routes {
    std::vector<int64_t> rows;
    std::vector<int64_t> lengths;  // by peer
};

Routes find_routes(const Permutation& permutation, std::span<const int64_t> ends, int rank, bool outgoing) {
    struct Route {
        int64_t peer;
        int64_t source;
        int64_t row;
    };
    const int64_t first = rank == 0 ? 0 : ends[rank - 1];
    std::vector<Route> routes;
    routes.reserve(ends[rank] - first);
    for (int64_t row = first; row < ends[rank]; ++row) {
        const int64_t far_end = outgoing ? permutation.destination_of(row) : permutation.source_of(row);
        routes.push_back(
            {std::ranges::upper_bound(ends, far_end) - ends.begin(), outgoing ? row : far_end, row - first});
    }
    std::ranges::sort(routes, {}, [](const Route& route) { return std::pair{route.peer, route.source}; });
    Routes result{.lengths = std::vector<int64_t>(ends.size())};
    result.rows.reserve(routes.size());
    for (const Route& route : routes) {
        result.rows.push_back(route.row);
        ++result.lengths[route.peer];
    }
    return result;
}

void shuffle_into(const Group& group, const TensorView& input, const TensorView& output, uint64_t seed, Root root,
                  const Options& options, const void* site) {
    if (!group.is_member()) return;
    const Terms terms{.operation = operation::shuffle, .input = &input, .output = &output, .root = root};
    Call call{group, terms, options, site};
    Tensor leaving;
    Tensor arriving;
    call.agree([&] {
        check_readable(input, "input");
        check_output(output, input.dtype(), input.shape(), input);
        leaving = Tensor::allocate(input.dtype(), shape_with_rows(input, input.rows()), input.device());
        arriving = Tensor::allocate(input.dtype(), leaving.shape(), output.device());
    });
    call.transport().broadcast(&seed, sizeof seed, call.root());
    std::vector<int64_t> ends = call.collect(input.rows());
    std::partial_sum(ends.begin(), ends.end(), ends.begin());

    const Permutation permutation{seed, ends.back()};
    const Routes outgoing = find_routes(permutation, ends, call.rank(), true);
    const Routes incoming = find_routes(permutation, ends, call.rank(), false);
    copy_rows(as_rows(input), outgoing.rows, leaving, {}, options.stream);
    run_exchange(call, {cut_into_blocks(leaving, outgoing.lengths), cut_into_blocks(arriving, incoming.lengths)});
    copy_rows(arriving, {}, as_rows(output), incoming.rows, options.stream);
}

}  // namespace

void shuffle(const Group& group, const TensorView& tensor, uint64_t seed, Root root, const Options& options) {
    shuffle_into(group, tensor, tensor, seed, root, options, __builtin_return_address(0));
}

void shuffle(const Group& group, const TensorView& input, const TensorView& output, uint64_t seed, Root root,
             const Options& options) {
    shuffle_into(group, input, output, seed, root, options, __builtin_return_address(0));
}

int64_t shuffle_source(uint64_t seed, int64_t total_rows, int64_t row) {
    if (row < 0 || row >= total_rows) {
        reject("row " + std::to_string(row) + " is out of range for " + std::to_string(total_rows) + " rows",
               ErrorKind::index_out_of_range);
    }
    return Permutation{seed, total_rows}.source_of(row);
}

}  // namespace lockstep::collectives
