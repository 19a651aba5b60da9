#include <numeric>

#include "arguments.hpp"
#include "exchange.hpp"
#include "operation_table.hpp"

namespace lockstep::collectives {
namespace {

void broadcast_to(const Group& group, const TensorView& input, const TensorView& output, Root root,
                  const Options& options, const void* site) {
    if (!group.is_member()) return;
    // The output is the one tensor that every rank has.
    const Terms terms{.operation = operation::broadcast, .input = &output, .root = root};
    Call call{group, terms, options, site};
    SafeInput source{input};
    call.agree([&] {
        if (!call.at_root()) return check_writable(output, &input == &output ? "tensor" : "output");
        check_readable(input, "input");
        if (&input == &output) return;
        check_output(output, input.dtype(), input.shape(), input);
        if (!same_elements(input, output)) source.keep_apart_from(output, options.stream);
    });
    if (call.at_root() && &input != &output) copy(source.view(), output, options.stream);
    broadcast_tensor(call, output);
}

// What only the root of a scatter knows.
struct ScatterHeader {
    int64_t dtype = 0;
    int64_t dimensions = 0;
    int64_t has_lengths = 0;
    Extents shape{};
};

Tensor place_joined(const Output& output, const TensorView& input, std::span<const int64_t> lengths) {
    return place_output(output, input.dtype(), shape_with_rows(input, std::reduce(lengths.begin(), lengths.end())),
                        input);
}

// The input of a gather may already be its block of the result.
void protect_block(SafeInput& source, const Joined& result, const Call& call) {
    const int64_t first = std::reduce(result.lengths.begin(), result.lengths.begin() + call.rank());
    const TensorView own_block = as_rows(result).sliced(0, first, source.view().rows());
    if (!same_elements(as_rows(source.view()), own_block)) source.keep_apart_from(result, call.options().stream);
}

// Sends one number to each rank, and returns the one from each.
std::vector<int64_t> trade_lengths(const Call& call, std::vector<int64_t> sent) {
    const std::vector<int64_t> one_each(call.size(), 1);
    std::vector<int64_t> received(call.size());
    run_exchange(call, {cut_into_blocks(sent, one_each), cut_into_blocks(received, one_each)});
    return received;
}

}  // namespace

void broadcast(const Group& group, const TensorView& tensor, Root root, const Options& options) {
    broadcast_to(group, tensor, tensor, root, options, __builtin_return_address(0));
}

void broadcast(const Group& group, const TensorView& input, const TensorView& output, Root root,
               const Options& options) {
    broadcast_to(group, input, output, root, options, __builtin_return_address(0));
}

Tensor scatter(const Group& group, const TensorView& input, Root root, const Output& output, List<int64_t> lengths,
               const Options& options) {
    if (!group.is_member()) return Tensor{input};
    const Terms terms{
        .operation = operation::scatter, .input = if_root(group, root, input), .output = &output.into, .root = root};
    Call call{group, terms, options, __builtin_return_address(0)};
    ScatterHeader header;
    std::vector<int64_t> split(call.size());
    call.agree([&] {
        if (!call.at_root()) return;
        check_readable(input, "input");
        if (!lengths.empty()) split = checked_lengths(lengths, input.rows(), call.size());
        const Layout layout{as_rows(input)};
        header = {static_cast<int64_t>(input.dtype()), static_cast<int64_t>(layout.dimensions), !lengths.empty()};
        std::copy_n(layout.shape.begin(), layout.dimensions, header.shape.begin());
    });
    call.transport().broadcast(&header, sizeof header, call.root());
    if (header.has_lengths) {
        broadcast_tensor(call, split);
    } else {
        split = output_lengths(call, output);
    }

    Tensor result;
    SafeInput source{input};
    call.agree([&] {
        split = checked_lengths(split, header.shape[0], call.size());
        header.shape[0] = split[call.rank()];
        result = place_output(output, static_cast<Dtype>(header.dtype),
                              std::span{header.shape}.first(header.dimensions), input);
        if (call.at_root()) source.keep_apart_from(result, options.stream);
    });
    const TensorView whole = call.at_root() ? as_rows(source.view()) : TensorView{};
    run_exchange(call, {.sends = call.at_root() ? cut_into_blocks(whole, split) : std::vector<Block>{},
                        .receives = {{as_rows(result), call.root()}},
                        .fast_axes = common_fast_axes(call, static_cast<int>(header.dimensions), whole, result)});
    return result;
}

Joined gather(const Group& group, const TensorView& input, Root root, const Output& output, const Options& options) {
    if (!group.is_member()) return {Tensor{input}, {}};
    const Terms terms{.operation = operation::gather, .input = &input, .output = &output.into, .root = root};
    Call call{group, terms, options, __builtin_return_address(0)};
    call.agree([&] { check_readable(input, "input"); });
    Joined result{{}, call.collect(input.rows())};
    SafeInput source{input};
    call.agree([&] {
        if (!call.at_root()) return;
        static_cast<Tensor&>(result) = place_joined(output, input, result.lengths);
        protect_block(source, result, call);
    });
    run_exchange(call, {.sends = {{as_rows(source.view()), call.root()}},
                        .receives = call.at_root() ? cut_into_blocks(result, result.lengths) : std::vector<Block>{},
                        .fast_axes = common_fast_axes(call, input.dimensions(), source.view(), result)});
    return result;
}

Joined all_gather(const Group& group, const TensorView& input, const Output& output, const Options& options) {
    if (!group.is_member()) return {Tensor{input}, {}};
    const Terms terms{operation::all_gather, &input, &output.into};
    Call call{group, terms, options, __builtin_return_address(0)};
    call.agree([&] { check_readable(input, "input"); });
    Joined result{{}, call.collect(input.rows())};
    SafeInput source{input};
    call.agree([&] {
        static_cast<Tensor&>(result) = place_joined(output, input, result.lengths);
        protect_block(source, result, call);
    });
    const TensorView joined = as_rows(result);
    const int64_t first = std::reduce(result.lengths.begin(), result.lengths.begin() + call.rank());
    copy(as_rows(source.view()), joined.sliced(0, first, input.rows()), options.stream);
    share_blocks(call, joined, result.lengths);
    return result;
}

Joined all_to_all(const Group& group, const TensorView& input, const Output& output, List<int64_t> lengths,
                  const Options& options) {
    if (!group.is_member()) return {Tensor{input}, {}};
    const Terms terms{operation::all_to_all, &input, &output.into};
    Call call{group, terms, options, __builtin_return_address(0)};
    std::vector<int64_t> split;
    call.agree([&] {
        check_readable(input, "input");
        split = checked_lengths(lengths, input.rows(), call.size());
    });
    Joined result{{}, trade_lengths(call, split)};
    SafeInput source{input};
    call.agree([&] {
        static_cast<Tensor&>(result) = place_joined(output, input, result.lengths);
        source.keep_apart_from(result, options.stream);
    });
    run_exchange(call, {.sends = cut_into_blocks(source.view(), split),
                        .receives = cut_into_blocks(result, result.lengths),
                        .fast_axes = common_fast_axes(call, input.dimensions(), source.view(), result)});
    return result;
}

std::string agree(const Group& group, std::string_view value, Root root, const Options& options) {
    std::string agreed{value};
    if (!group.is_member()) return agreed;
    const Terms terms{.operation = operation::agree, .root = root};
    Call call{group, terms, options, __builtin_return_address(0)};
    call.agree([] {});
    int64_t length = std::ssize(value);
    call.transport().broadcast(&length, sizeof length, call.root());
    agreed.resize(length);
    broadcast_tensor(call, {agreed.data(), {length}});
    return agreed;
}

void agree_in_place(const Group& group, void* value, size_t bytes, Root root, const Options& options) {
    if (!group.is_member()) return;
    const std::string settings = "bytes=" + std::to_string(bytes);
    const Terms terms{.operation = operation::agree, .root = root, .settings = settings.c_str()};
    Call call{group, terms, options, __builtin_return_address(0)};
    TensorView view;
    call.agree([&] {
        view = {value, Dtype::uint8, {static_cast<int64_t>(bytes)}};
        check_writable(view, "value");
    });
    broadcast_tensor(call, view);
}

}  // namespace lockstep::collectives
