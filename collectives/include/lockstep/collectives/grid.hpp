#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "lockstep/collectives/operations.hpp"

namespace lockstep::collectives {

class Call;

struct GridOptions {
    int64_t overlap = 1;  // planes on each side; at most as many as the thinnest slab has
    bool periodic = true;
    DLDevice device = cpu;
    Options calls;  // for every call on the grid
};

// A 3-D grid split along x, evenly and with the thicker slabs first. Each rank holds its slab between two halos, which
// mirror its neighbours' planes. The outer halos of a grid that is not periodic are the caller's to fill.
// The constructor, scatter, synchronize and gather are collective. Outside the group they do nothing.
class LOCKSTEP_COLLECTIVES_API Grid {
public:
    // The slab and halos start as zeros, in `storage` if that is given.
    Grid(Group group, std::array<int64_t, 3> shape, Dtype dtype, const GridOptions& options = {},
         const Output& storage = {});

    [[nodiscard]] const std::array<int64_t, 3>& shape() const { return shape_; }
    [[nodiscard]] int64_t overlap() const { return options_.overlap; }
    // The x of this rank's first plane, and how many planes it owns.
    [[nodiscard]] int64_t first_plane() const { return first_plane_; }
    [[nodiscard]] int64_t planes() const { return planes_; }
    // [overlap + planes + overlap, y, z]
    [[nodiscard]] const TensorView& local() const { return local_; }
    // [planes, y, z]
    [[nodiscard]] TensorView interior() const;

    // For later calls, such as another stream.
    void set_call_options(const Options& options) { options_.calls = options; }

    // Fills every slab and its halos from the root's whole grid, which may be on the host.
    void scatter(const TensorView& whole, Root root = GroupRank{0});
    // Refreshes the halos. Throws an `unsupported` Error if there are none.
    void synchronize();
    // The whole grid at the root, by default on the grid's device; absent() elsewhere.
    Tensor gather(Root root = GroupRank{0}, const Output& output = {}) const;

private:
    void exchange_halos(const Call& call);

    Group group_;
    std::array<int64_t, 3> shape_;
    GridOptions options_;
    std::string settings_;  // what the ranks must agree on, in words
    int64_t first_plane_ = 0;
    int64_t planes_ = 0;
    Tensor local_;
};

}  // namespace lockstep::collectives
