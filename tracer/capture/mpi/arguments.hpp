#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>

namespace lockstep::capture {

// An array of int, MPI_Count, MPI_Aint or handles.
class Numbers {
public:
    Numbers() = default;
    template <typename Integer>
    // NOLINTNEXTLINE(bugprone-sizeof-expression): Open MPI's handles are pointers, and count as numbers here.
    Numbers(const Integer* data) : data_{data}, wide_{sizeof(Integer) == sizeof(int64_t)} {}

    [[nodiscard]] const void* data() const { return data_; }
    [[nodiscard]] size_t width() const { return wide_ ? sizeof(MPI_Count) : sizeof(int); }
    [[nodiscard]] int64_t operator[](int32_t index) const {
        return wide_ ? static_cast<const MPI_Count*>(data_)[index] : static_cast<const int*>(data_)[index];
    }

private:
    const void* data_ = nullptr;
    bool wide_ = false;
};

// One buffer's arguments as passed. Where they are not significant they may be garbage.
struct Side {
    const void* address = nullptr;
    int64_t count = 0;
    MPI_Datatype type{};
    Numbers counts;
    Numbers displacements;
    const MPI_Datatype* types = nullptr;
};

// The arguments of any collective that moves data. A broadcast's buffer is `send`, a reduction has its count and type
// on both sides, and Reduce_scatter has its counts on the send side.
struct Arguments {
    Side send;
    Side recv;
    MPI_Op op{};
    int root = 0;
    MPI_Comm comm{};
};

}  // namespace lockstep::capture
