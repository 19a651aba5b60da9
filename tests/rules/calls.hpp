#pragma once

#include <memory>
#include <vector>

#include "model/fingerprint.hpp"

// Short ways to write fingerprints.
namespace lockstep::test {

inline Buffer items(int64_t count, Dtype dtype = Dtype::float32) {
    return {.count = count, .type = basic_datatype(dtype)};
}

inline Buffer blocks(const std::vector<int64_t>& counts, const std::vector<int64_t>& displacements = {}) {
    auto list = std::make_shared<PeerBlocks>();
    for (size_t peer = 0; peer < counts.size(); ++peer) {
        list->append({counts[peer], displacements.empty() ? 100 * static_cast<int64_t>(peer) : displacements[peer]});
    }
    return {.type = basic_datatype(Dtype::float32), .blocks = list};
}

inline Buffer array(std::vector<int64_t> shape, std::vector<int64_t> strides = {}, Memory memory = Memory::host) {
    auto tensor = std::make_shared<Tensor>(Tensor{std::move(shape), std::move(strides), Dtype::float32, true});
    return {.count = tensor->elements(), .type = basic_datatype(Dtype::float32), .tensor = tensor, .device = {memory}};
}

inline Fingerprint allreduce(const Buffer& data, ReduceOp op = ReduceOp::sum) {
    return {.op = Op::allreduce, .reduce_op = op, .in_place = true, .send = data};
}

inline Fingerprint bcast(const Buffer& data, int32_t root = 0) { return {.op = Op::bcast, .root = root, .send = data}; }

inline Fingerprint exchange(Op op, std::optional<Buffer> send, std::optional<Buffer> recv, int32_t root = no_root) {
    return {.op = op, .root = root, .send = std::move(send), .recv = std::move(recv)};
}

}  // namespace lockstep::test
