#include "model/fingerprint.hpp"

#include <algorithm>

#include "model/hash.hpp"

namespace lockstep {
namespace {

uint64_t identity_of(const Tensor& tensor) {
    uint64_t state = hash_of(tensor.dtype, tensor.raw_memory, hash_text(tensor.name), tensor.shape.size());
    for (const int64_t length : tensor.shape) state = hash_of(state, length);
    for (const int64_t stride : tensor.strides) state = hash_of(state, stride);
    return state;
}

uint64_t identity_of(const std::optional<Buffer>& buffer) {
    if (!buffer) return 0;
    return hash_of(buffer->count, buffer->type ? buffer->type->identity : 0,
                   buffer->blocks ? buffer->blocks->identity() : 0, buffer->tensor ? identity_of(*buffer->tensor) : 0,
                   buffer->device.memory, buffer->device.ordinal, buffer->null_address);
}

}  // namespace

std::string device_name(Device device) {
    if (device.memory == Memory::unknown) return "";
    if (device.memory == Memory::host || device.memory == Memory::pinned) return "cpu";
    return device.ordinal < 0 ? "cuda" : "cuda:" + std::to_string(device.ordinal);
}

int64_t Tensor::elements() const {
    if (std::ranges::count(shape, 0) > 0) return 0;
    int64_t product = 1;
    for (const int64_t length : shape) {
        if (__builtin_mul_overflow(product, length, &product)) return std::numeric_limits<int64_t>::max();
    }
    return product;
}

PeerBlock Buffer::block_for(int32_t peer) const {
    if (!blocks) return {.count = count, .type = type};
    PeerBlock block = blocks->at(peer);
    if (!block.type) block.type = type;
    return block;
}

std::optional<int64_t> Buffer::total_count() const {
    if (blocks) return blocks->total_count();
    return count == unknown_count ? std::nullopt : std::optional{count};
}

std::optional<int64_t> Buffer::bytes() const {
    if (type && type->dtype == Dtype::unknown) return std::nullopt;
    if (!blocks) return type && count >= 0 ? std::optional{type->signature.times(count).bytes} : std::nullopt;
    int64_t total = 0;
    for (const BlockRun& run : blocks->runs()) {
        const DatatypePtr& item = run.first.type ? run.first.type : type;
        int64_t bytes = item ? item->signature.bytes : 0;
        if (run.first.count < 0 || __builtin_mul_overflow(bytes, run.first.count, &bytes) ||
            __builtin_mul_overflow(bytes, run.peers, &bytes) || __builtin_add_overflow(total, bytes, &total)) {
            return std::nullopt;
        }
    }
    return total;
}

std::optional<std::vector<int64_t>> Buffer::shape() const {
    if (tensor) return tensor->shape;
    const std::optional<int64_t> items = total_count();
    if (!items) return std::nullopt;
    return type ? shape_of(*type, *items) : std::vector{*items};
}

Dtype Buffer::dtype() const {
    if (tensor && tensor->dtype != Dtype::unknown) return tensor->dtype;
    if (type) return type->dtype;
    Dtype common = Dtype::unknown;
    for (const BlockRun& run : blocks ? blocks->runs() : std::span<const BlockRun>{}) {
        if (!run.first.type) continue;
        common = common == Dtype::unknown || common == run.first.type->dtype ? run.first.type->dtype : Dtype::mixed;
    }
    return common;
}

std::string_view reduce_op_name(ReduceOp op) {
    static constexpr std::string_view names[] = {"",     "sum",  "prod", "min",  "max",    "mean",   "land", "lor",
                                                 "lxor", "band", "bor",  "bxor", "minloc", "maxloc", "user", "invalid"};
    static_assert(std::size(names) == reduce_op_count, "every ReduceOp needs a name");
    return names[static_cast<size_t>(op)];
}

bool Fingerprint::has_padding() const {
    const auto padded = [](const std::optional<Buffer>& buffer) {
        const auto in_run = [](const BlockRun& run) { return run.first.type && run.first.type->padded; };
        return buffer && ((buffer->type && buffer->type->padded) ||
                          (buffer->blocks && std::ranges::any_of(buffer->blocks->runs(), in_run)));
    };
    return padded(send) || padded(recv);
}

std::string Subject::text() const {
    if (!module.empty()) return module;
    std::string names;
    for (const std::string& parameter : parameters) names += (names.empty() ? "" : ", ") + parameter;
    return names;
}

uint64_t Subject::identity() const {
    uint64_t hash = hash_of(hash_text(module), hash_text(purpose), naming);
    for (const std::string& parameter : parameters) hash = hash_of(hash, hash_text(parameter));
    return hash;
}

uint64_t Fingerprint::identity() const {
    const uint64_t arguments = hash_of(op, form, api, reduce_op, refusal, root, in_place, object, ragged, aliased,
                                       overlaps_pending, only_enqueued, identity_of(send), identity_of(recv),
                                       hash_text(settings), hash_text(repair), hash_text(flaw));
    return subject ? hash_of(arguments, subject->identity()) : arguments;
}

}  // namespace lockstep
