#include "formats/readers/torch_calls.hpp"

#include <algorithm>
#include <cctype>

#include "formats/readers/scanner.hpp"

namespace lockstep::formats {
namespace {

bool inside_pytorch(const Site& frame) {
    return contains(frame.file, "/torch/") || frame.file.starts_with("torch/") || frame.file.starts_with('<') ||
           frame.file.empty() || frame.file == "??";
}

bool inside_a_library(const Site& frame) {
    return inside_pytorch(frame) || contains(frame.file, "-packages/") || contains(frame.file, "/lib/python");
}

}  // namespace

Op torch_op(std::string_view name) {
    // By beginning, so the longer of two alike comes first.
    static constexpr std::pair<std::string_view, Op> beginnings[] = {
        {"allreducebarrier", Op::barrier},
        {"barrier", Op::barrier},
        {"allreduce", Op::allreduce},
        {"sparseallreduce", Op::allreduce},
        {"allgather", Op::allgather},
        {"alltoall", Op::alltoall},
        {"broadcast", Op::bcast},
        {"reducescatter", Op::reduce_scatter_block},
        {"reduce", Op::reduce},
        {"gather", Op::gather},
        {"scatter", Op::scatter},
    };
    std::string letters;
    for (const unsigned char letter : name) {
        if (letter != '_') letters += static_cast<char>(std::tolower(letter));
    }
    for (const auto& [beginning, op] : beginnings) {
        if (letters.starts_with(beginning)) return op;
    }
    return Op::unknown;
}

Dtype torch_dtype(std::string_view name) {
    static constexpr std::pair<std::string_view, Dtype> names[] = {
        {"Float", Dtype::float32},
        {"Double", Dtype::float64},
        {"Half", Dtype::float16},
        {"BFloat16", Dtype::bfloat16},
        {"Long", Dtype::int64},
        {"Int", Dtype::int32},
        {"Short", Dtype::int16},
        {"Char", Dtype::int8},
        {"Byte", Dtype::uint8},
        {"Bool", Dtype::boolean},
        {"UInt16", Dtype::uint16},
        {"UInt32", Dtype::uint32},
        {"UInt64", Dtype::uint64},
        {"ComplexHalf", Dtype::complex32},
        {"ComplexFloat", Dtype::complex64},
        {"ComplexDouble", Dtype::complex128},
        {"Float8_e4m3fn", Dtype::float8_e4m3},
        {"Float8_e5m2", Dtype::float8_e5m2},
    };
    for (const auto& [known, dtype] : names) {
        if (known == name) return dtype;
    }
    return Dtype::unknown;
}

Buffer tensor_buffer(std::vector<int64_t> shape, Dtype dtype) {
    auto tensor = std::make_shared<const Tensor>(Tensor{.shape = std::move(shape), .dtype = dtype});
    return {.count = tensor->elements(), .type = basic_datatype(dtype), .tensor = tensor};
}

Fingerprint torch_fingerprint(Op op, std::optional<Buffer> buffer) {
    Fingerprint call{.op = op, .api = Api::torch, .in_place = op == Op::allreduce};
    if (op != Op::barrier) (op == Op::scatter ? call.recv : call.send) = std::move(buffer);
    return call;
}

void set_stack(CallDescription& call, std::vector<Site> frames) {
    auto own = std::ranges::find_if_not(frames, inside_a_library);
    if (own == frames.end()) own = std::ranges::find_if_not(frames, inside_pytorch);
    if (own != frames.end()) call.site = *own;
    call.stack = std::move(frames);
}

}  // namespace lockstep::formats
