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
    if (!terms.root) {
        if (const std::optional<NativeReduction> direct = direct_form(input, output, op, options)) {
            call.agree([] {});
            return reduce_directly(call, input, output, *direct);
        }
    }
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
    rows.reserve(indices.elements());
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

// Every rank's rows in ascending order, so that a row occurs once for each rank that lists it.
std::vector<int64_t> merge_rows(const Call& call, const std::vector<int64_t>& own_rows) {
    const std::vector<int64_t> lengths = call.collect(std::ssize(own_rows));
    std::vector<int64_t> starts(lengths.size() + 1);
    std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
    std::vector<int64_t> rows(starts.back());
    const auto start_of = [&](int rank) { return rows.begin() + starts[std::min(rank, call.size())]; };
    std::ranges::copy(own_rows, start_of(call.rank()));
    share_blocks(call, rows, lengths);
    for (int width = 1; width < call.size(); width *= 2) {
        for (int rank = 0; rank + width < call.size(); rank += 2 * width) {
            std::inplace_merge(start_of(rank), start_of(rank + width), start_of(rank + 2 * width));
        }
    }
    return rows;
}

// The rows that any rank lists, in the order in which they travel: for a mean, by their number of contributors.
struct RowUnion {
    struct Run {
        int64_t first = 0;
        int64_t rows = 0;
    };
    std::vector<int64_t> rows;
    std::vector<int64_t> own_positions;  // where this rank's rows are among them
    std::vector<Run> runs;               // runs[i] has i + 1 contributors; without a mean, there is only one

    RowUnion(const Call& call, const std::vector<int64_t>& own_rows, ReduceOp op)
        : own_positions(own_rows.size()), runs(op == ReduceOp::mean ? call.size() : 1) {
        const std::vector<int64_t> listed = merge_rows(call, own_rows);
        const auto for_each_row = [&](const auto& visit) {
            for (size_t first = 0, end = 0; first < listed.size(); first = end) {
                while (end < listed.size() && listed[end] == listed[first]) ++end;
                visit(listed[first], runs[op == ReduceOp::mean ? end - first - 1 : 0]);
            }
        };
        for_each_row([](int64_t, Run& run) { ++run.rows; });
        int64_t total = 0;
        for (Run& run : runs) {
            run.first = total;
            total += std::exchange(run.rows, 0);
        }
        rows.resize(total);
        size_t own = 0;
        for_each_row([&](int64_t row, Run& run) {
            const int64_t position = run.first + run.rows++;
            rows[position] = row;
            if (own < own_rows.size() && own_rows[own] == row) own_positions[own++] = position;
        });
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
    Tensor compact;
    call.agree([&] {
        compact = Tensor::allocate(buffer.dtype(), shape_with_rows(buffer, std::ssize(listed.rows)), buffer.device());
    });

    if (own_rows.size() < listed.rows.size()) fill(compact, Identity{buffer.dtype(), op}.bytes, options.stream);
    copy_rows(as_rows(buffer), own_rows, compact, listed.own_positions, options.stream);
    int contributors = 0;
    for (const auto& [first, rows] : listed.runs) {
        const TensorView run = compact.sliced(0, first, rows);
        reduce_tensor(call, run, run, {op, ++contributors});
    }
    copy_rows(compact, {}, as_rows(buffer), listed.rows, options.stream);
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
