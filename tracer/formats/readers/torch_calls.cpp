#include "formats/readers/torch_calls.hpp"

#include <algorithm>
#include <cctype>
#include <limits>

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

std::string_view operation_in(std::string_view profiling_name) {
    return Scanner{profiling_name.substr(profiling_name.find(':') + 1)}.word();
}

bool is_transfer(std::string_view operation) {
    return operation.starts_with("send") || operation.starts_with("recv") || operation.starts_with("SEND") ||
           operation.starts_with("RECV");
}

std::optional<Buffer> joined_buffer(std::vector<std::vector<int64_t>> shapes, Dtype dtype) {
    if (shapes.empty()) return std::nullopt;
    if (shapes.size() == 1) return tensor_buffer(std::move(shapes.front()), dtype);
    Buffer total{.count = 0, .type = basic_datatype(dtype)};
    for (std::vector<int64_t>& shape : shapes) {
        const int64_t count = Tensor{.shape = std::move(shape)}.elements();
        if (__builtin_add_overflow(total.count, count, &total.count)) return std::nullopt;
    }
    return total;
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

Fingerprint torch_fingerprint(Op op, std::optional<Buffer> input, std::optional<Buffer> output) {
    // The split sizes are not recorded, and each rank may exchange another amount.
    if (op == Op::alltoall && input) return torch_fingerprint(op, Buffer{.type = input->type});
    if (op == Op::unknown) return torch_fingerprint(op, std::nullopt);
    // NCCL's back end records a scatter's sides the wrong way round. The one that is not received is the root's whole
    // list, and empty elsewhere.
    const auto size = [](const std::optional<Buffer>& side) {
        return side && side->count > 0 ? side->count : std::numeric_limits<int64_t>::max();
    };
    const bool by_output = op == Op::reduce_scatter_block || (op == Op::scatter && size(output) < size(input));
    return torch_fingerprint(op, std::move(by_output ? output : input));
}

int32_t prefixed_rank(std::string_view text) {
    constexpr std::string_view prefix = "[rank";
    const size_t start = text.rfind(prefix);
    if (start == std::string_view::npos) return unknown_rank;
    Scanner scanner{text.substr(start + prefix.size())};
    const std::optional<int64_t> rank = scanner.number();
    // Some log viewers leave "[rank3[]".
    return rank && (scanner.take("]") || scanner.take("[]")) ? checked_rank(*rank) : unknown_rank;
}

std::optional<Site> site_in(std::string_view place, std::string_view function) {
    for (size_t colon = 0; (colon = place.find(':', colon + 1)) != std::string_view::npos;) {
        const std::optional<int64_t> line = Scanner{place.substr(colon + 1)}.number();
        if (!line || *line > std::numeric_limits<int32_t>::max()) continue;
        return Site{.file = std::string{place.substr(0, colon)},
                    .line = static_cast<int32_t>(*line),
                    .function = std::string{function.substr(0, most_name_bytes)}};
    }
    return std::nullopt;
}

void set_stack(CallDescription& call, std::vector<Site> frames) {
    auto own = std::ranges::find_if_not(frames, inside_a_library);
    if (own == frames.end()) own = std::ranges::find_if_not(frames, inside_pytorch);
    if (own != frames.end()) call.site = *own;
    call.stack = std::move(frames);
}

}  // namespace lockstep::formats
