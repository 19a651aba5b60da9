#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "lockstep/collectives/group.hpp"
#include "lockstep/collectives/tensor.hpp"

// Every call here is collective over its group, and complete when it returns. Strides and devices may differ between
// ranks, and an input may overlap its output. If the ranks disagree, or one has a bad argument, every rank throws the
// same Error before any buffer is written. A process outside the group does nothing and gets its input back.
namespace lockstep::collectives {

// Whether a large all_reduce keeps the next chunk in flight. That pays over a network, and not in shared memory.
enum class Pipelining : uint8_t { across_nodes, always, never };

// All ranks must pass the same, except for the stream.
struct Options {
    // Without the agreement step, disagreement may hang, and a bad argument throws only on the rank that passed it.
    bool agreement = true;
    // The cudaStream_t on which GPU tensors become ready and on which the kernels run.
    void* stream = nullptr;
    // The most to send in one message; 0 chooses.
    int64_t chunk_bytes = 0;
    Pipelining pipelining = Pipelining::across_nodes;
};

LOCKSTEP_COLLECTIVES_API void all_reduce(const Group& group, const TensorView& tensor, ReduceOp op = ReduceOp::sum,
                                         const Options& options = {});
LOCKSTEP_COLLECTIVES_API void all_reduce(const Group& group, const TensorView& input, const TensorView& output,
                                         ReduceOp op = ReduceOp::sum, const Options& options = {});

// Only the root's tensor, or its output, is written.
LOCKSTEP_COLLECTIVES_API void reduce(const Group& group, const TensorView& tensor, ReduceOp op, Root root,
                                     const Options& options = {});
LOCKSTEP_COLLECTIVES_API void reduce(const Group& group, const TensorView& input, const TensorView& output, ReduceOp op,
                                     Root root, const Options& options = {});

// In the second form, only the root's input is read.
LOCKSTEP_COLLECTIVES_API void broadcast(const Group& group, const TensorView& tensor, Root root,
                                        const Options& options = {});
LOCKSTEP_COLLECTIVES_API void broadcast(const Group& group, const TensorView& input, const TensorView& output,
                                        Root root, const Options& options = {});

// These two split axis 0 among the ranks: by `lengths` if given, else by the outputs' lengths if every rank brings
// one, else evenly, with the longer blocks first. In scatter, only the root's input and lengths count.
LOCKSTEP_COLLECTIVES_API Tensor reduce_scatter(const Group& group, const TensorView& input, ReduceOp op = ReduceOp::sum,
                                               const Output& output = {}, List<int64_t> lengths = {},
                                               const Options& options = {});
LOCKSTEP_COLLECTIVES_API Tensor scatter(const Group& group, const TensorView& input, Root root,
                                        const Output& output = {}, List<int64_t> lengths = {},
                                        const Options& options = {});

// These three join along axis 0, whose length may differ. Away from the root, gather's result is absent().
LOCKSTEP_COLLECTIVES_API Joined gather(const Group& group, const TensorView& input, Root root,
                                       const Output& output = {}, const Options& options = {});
LOCKSTEP_COLLECTIVES_API Joined all_gather(const Group& group, const TensorView& input, const Output& output = {},
                                           const Options& options = {});
// Rank i gets the next lengths[i] rows of the input; with no lengths the split is even.
LOCKSTEP_COLLECTIVES_API Joined all_to_all(const Group& group, const TensorView& input, const Output& output = {},
                                           List<int64_t> lengths = {}, const Options& options = {});

// Each rank lists its own rows, as integers in any order; a repeated row counts once. On every rank, a row becomes the
// reduction over the ranks that list it. Rows that nobody lists are untouched.
LOCKSTEP_COLLECTIVES_API void all_reduce_indexed(const Group& group, const TensorView& buffer,
                                                 const TensorView& indices, ReduceOp op = ReduceOp::sum,
                                                 const Options& options = {});
// The result is as long as the longest input. Each row is the reduction over the ranks that have it.
LOCKSTEP_COLLECTIVES_API Tensor all_reduce_ragged(const Group& group, const TensorView& input,
                                                  ReduceOp op = ReduceOp::sum, const Output& output = {},
                                                  const Options& options = {});

// Permutes the rows of all ranks' tensors, taken as one, by the root's seed. Each rank keeps its number of rows.
LOCKSTEP_COLLECTIVES_API void shuffle(const Group& group, const TensorView& tensor, uint64_t seed,
                                      Root root = GroupRank{0}, const Options& options = {});
LOCKSTEP_COLLECTIVES_API void shuffle(const Group& group, const TensorView& input, const TensorView& output,
                                      uint64_t seed, Root root = GroupRank{0}, const Options& options = {});
// The global row that a shuffle moves to global row `row`. It sends no message.
[[nodiscard]] LOCKSTEP_COLLECTIVES_API int64_t shuffle_source(uint64_t seed, int64_t total_rows, int64_t row);

// The root's text or bytes, of any length, on every rank.
[[nodiscard]] LOCKSTEP_COLLECTIVES_API std::string agree(const Group& group, std::string_view value,
                                                         Root root = GroupRank{0}, const Options& options = {});
// Overwrites `bytes` bytes with the root's.
LOCKSTEP_COLLECTIVES_API void agree_in_place(const Group& group, void* value, size_t bytes, Root root = GroupRank{0},
                                             const Options& options = {});
// The root's value on every rank.
template <typename T>
requires(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::is_same_v<T, std::string_view>)
    [[nodiscard, gnu::always_inline, gnu::artificial]] inline T
    agree(const Group& group, T value, Root root = GroupRank{0}, const Options& options = {}) {
    agree_in_place(group, &value, sizeof value, root, options);
    return value;
}

// For a rank that finds its own arguments unusable: it takes the place of the call, and that call then throws an Error
// with this reason on every rank.
[[noreturn]] LOCKSTEP_COLLECTIVES_API void refuse(const Group& group, std::string_view call, const Error& reason,
                                                  const Options& options = {});

}  // namespace lockstep::collectives
