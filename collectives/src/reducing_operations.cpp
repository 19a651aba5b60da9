#include <algorithm>
#include <numeric>
#include <utility>

#include "arguments.hpp"
#include "exchange.hpp"
#include "operation_table.hpp"
#include "reduction.hpp"
#include "staging.hpp"

namespace lockstep::collectives {
namespace {

// The root is absent for all_reduce.
void reduce_to(const Group& group, const Terms& terms, ReduceOp op, const Options& options, const void* site) {
    if (!group.is_member()) return;
    const TensorView& input = *terms.input;
    const TensorView& output = *terms.output;
    Call call{group, terms, options, site};
    const bool gets_result = !terms.root || call.at_root();
    SafeInput source{input};
    call.agree([&] {
        check_reduction(input.dtype(), op);
        if (gets_result && &input == &output) return check_writable(input, "tensor");
        check_readable(input, "input");
        if (!gets_result) return;
        check_output(output, input.dtype(), input.shape(), input);
        if (!same_elements(input, output)) source.keep_apart_from(output, options.stream);
    });
    const Reduction reduction{op, call.size(), terms.root ? call.root() : Reduction::everywhere};
    if (gets_result) return reduce_tensor(call, source.view(), output, reduction);
    reduce_tensor(call, input, {}, reduction);
}

template <typename Index>
void append_rows(const TensorView& indices, int64_t row_count, std::vector<int64_t>& rows) {
    for (const Index index : std::span{indices.data<Index>(), static_cast<size_t>(indices.elements())}) {
        if (std::cmp_less(index, 0) || std::cmp_greater_equal(index, row_count)) {
            reject("index " + std::to_string(index) + " is out of range for " + std::to_string(row_count) + " rows",
                   ErrorKind::index_out_of_range);
        }
        rows.push_back(static_cast<int64_t>(index));
    }
}

// In ascending order, each once.
std::vector<int64_t> listed_rows(const TensorView& indices, int64_t row_count, void* stream) {
    std::vector<int64_t> rows;
    if (indices.elements() == 0) return rows;
    check_readable(indices, "list of indices");
    const Tensor on_host = Tensor::allocate(indices.dtype(), indices.shape());
    copy(indices, on_host, stream);
    switch (indices.dtype()) {
        case Dtype::int8: append_rows<int8_t>(on_host, row_count, rows); break;
        case Dtype::int16: append_rows<int16_t>(on_host, row_count, rows); break;
        case Dtype::int32: append_rows<int32_t>(on_host, row_count, rows); break;
        case Dtype::int64: append_rows<int64_t>(on_host, row_count, rows); break;
        case Dtype::uint8: append_rows<uint8_t>(on_host, row_count, rows); break;
        case Dtype::uint16: append_rows<uint16_t>(on_host, row_count, rows); break;
        case Dtype::uint32: append_rows<uint32_t>(on_host, row_count, rows); break;
        case Dtype::uint64: append_rows<uint64_t>(on_host, row_count, rows); break;
        default:
            reject("the indices must be integers, not " + std::string{name_of(indices.dtype())},
                   ErrorKind::unsupported);
    }
    std::ranges::sort(rows);
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    return rows;
}

// The rows that any rank lists. For a mean, rows with the same number of contributors lie together.
struct RowUnion {
    struct Row {
        int contributors;
        int64_t index;
    };
    std::vector<Row> rows;

    RowUnion(const Call& call, const std::vector<int64_t>& own_rows, ReduceOp op) {
        const std::vector<int64_t> lengths = call.collect(std::ssize(own_rows));
        std::vector<int64_t> listed(std::reduce(lengths.begin(), lengths.end()));
        std::ranges::copy(own_rows, listed.begin() + std::reduce(lengths.begin(), lengths.begin() + call.rank()));
        share_blocks(call, listed, lengths);
        std::ranges::sort(listed);
        for (const int64_t index : listed) {
            if (rows.empty() || rows.back().index != index) {
                rows.push_back({1, index});
            } else if (op == ReduceOp::mean) {
                ++rows.back().contributors;
            }
        }
        if (op == ReduceOp::mean) std::ranges::stable_sort(rows, {}, &Row::contributors);
    }
};

}  // namespace

void all_reduce(const Group& group, const TensorView& tensor, ReduceOp op, const Options& options) {
    reduce_to(group, {operation::all_reduce, &tensor, &tensor, op}, op, options, __builtin_return_address(0));
}

void all_reduce(const Group& group, const TensorView& input, const TensorView& output, ReduceOp op,
                const Options& options) {
    reduce_to(group, {operation::all_reduce, &input, &output, op}, op, options, __builtin_return_address(0));
}

void reduce(const Group& group, const TensorView& tensor, ReduceOp op, Root root, const Options& options) {
    reduce_to(group, {operation::reduce, &tensor, &tensor, op, root}, op, options, __builtin_return_address(0));
}

void reduce(const Group& group, const TensorView& input, const TensorView& output, ReduceOp op, Root root,
            const Options& options) {
    reduce_to(group, {operation::reduce, &input, &output, op, root}, op, options, __builtin_return_address(0));
}

Tensor reduce_scatter(const Group& group, const TensorView& input, ReduceOp op, const Output& output,
                      List<int64_t> lengths, const Options& options) {
    if (!group.is_member()) return Tensor{input};
    const std::string settings = "lengths=" + shape_text(lengths);
    const Terms terms{
        operation::reduce_scatter, &input, &output.into, op, {}, lengths.empty() ? nullptr : settings.c_str()};
    Call call{group, terms, options, __builtin_return_address(0)};
    call.agree([&] {
        check_reduction(input.dtype(), op);
        check_readable(input, "input");
    });
    std::vector<int64_t> split =
        lengths.empty() ? output_lengths(call, output) : std::vector(lengths.begin(), lengths.end());
    Tensor result;
    SafeInput source{input};
    call.agree([&] {
        split = checked_lengths(split, input.rows(), call.size());
        result = place_output(output, input.dtype(), shape_with_rows(input, split[call.rank()]), input);
        source.keep_apart_from(result, options.stream);
    });
    reduce_blocks(call, as_rows(source.view()), split, as_rows(result), op);
    return result;
}

void all_reduce_indexed(const Group& group, const TensorView& buffer, const TensorView& indices, ReduceOp op,
                        const Options& options) {
    if (!group.is_member()) return;
    const Terms terms{operation::all_reduce_indexed, &buffer, &buffer, op};
    Call call{group, terms, options, __builtin_return_address(0)};
    std::vector<int64_t> own_rows;
    call.agree([&] {
        check_reduction(buffer.dtype(), op);
        check_writable(buffer, "buffer");
        own_rows = listed_rows(indices, buffer.rows(), options.stream);
    });

    const RowUnion listed{call, own_rows, op};
    if (listed.rows.empty() || buffer.elements() == 0) return;
    std::vector<int64_t> all_rows;
    std::vector<int64_t> own_positions(own_rows.size());
    for (const RowUnion::Row& row : listed.rows) {
        const auto own = std::ranges::lower_bound(own_rows, row.index);
        if (own != own_rows.end() && *own == row.index) own_positions[own - own_rows.begin()] = std::ssize(all_rows);
        all_rows.push_back(row.index);
    }
    Tensor compact;
    call.agree([&] {
        compact = Tensor::allocate(buffer.dtype(), shape_with_rows(buffer, std::ssize(all_rows)), buffer.device());
    });

    if (own_rows.size() < all_rows.size()) fill(compact, Identity{buffer.dtype(), op}.bytes, options.stream);
    copy_rows(as_rows(buffer), own_rows, compact, own_positions, options.stream);
    for (int64_t first = 0, end = 0; first < compact.rows(); first = end) {
        const int contributors = listed.rows[first].contributors;
        while (end < compact.rows() && listed.rows[end].contributors == contributors) ++end;
        const TensorView run = compact.sliced(0, first, end - first);
        reduce_tensor(call, run, run, {op, contributors});
    }
    copy_rows(compact, {}, as_rows(buffer), all_rows, options.stream);
}

Tensor all_reduce_ragged(const Group& group, const TensorView& input, ReduceOp op, const Output& output,
                         const Options& options) {
    if (!group.is_member()) return Tensor{input};
    const Terms terms{operation::all_reduce_ragged, &input, &output.into, op};
    Call call{group, terms, options, __builtin_return_address(0)};
    call.agree([&] {
        check_reduction(input.dtype(), op);
        check_readable(input, "input");
    });
    std::vector<int64_t> lengths = call.collect(input.rows());
    std::ranges::sort(lengths);
    Tensor result;
    SafeInput source{input};
    call.agree([&] {
        result = place_output(output, input.dtype(), shape_with_rows(input, lengths.back()), input);
        if (!same_elements(as_rows(input), as_rows(result).sliced(0, 0, input.rows())))
            source.keep_apart_from(result, options.stream);
    });

    const TensorView rows = as_rows(result);
    copy(as_rows(source.view()), rows.sliced(0, 0, input.rows()), options.stream);
    fill(rows.sliced(0, input.rows(), rows.rows() - input.rows()), Identity{input.dtype(), op}.bytes, options.stream);
    if (op != ReduceOp::mean) lengths = {lengths.back()};
    // From one length to the next, a mean has the same number of contributors.
    int64_t first = 0;
    for (int shorter = 0; shorter < std::ssize(lengths); first = lengths[shorter++]) {
        const TensorView run = rows.sliced(0, first, lengths[shorter] - first);
        reduce_tensor(call, run, run, {op, call.size() - shorter});
    }
    return result;
}

}  // namespace lockstep::collectives
