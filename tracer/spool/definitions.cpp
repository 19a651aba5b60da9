#include "spool/definitions.hpp"

#include <algorithm>

namespace lockstep::spool {
namespace {

// The stored forms hold keys in place of pointers.
struct StoredDatatype {
    Datatype type;
    std::vector<Key> children;
};

struct StoredRun {
    int32_t peers = 0;
    int64_t count = 0;
    int64_t displacement = 0;
    int64_t displacement_step = 0;
    std::optional<Key> type;
};

struct StoredBuffer {
    int64_t count = 0;
    std::optional<Key> type;
    std::optional<Key> blocks;
    std::optional<Tensor> tensor;
    Device device;
    bool null_address = false;
};

struct StoredFingerprint {
    Fingerprint call;  // without its buffers and its subject
    std::optional<StoredBuffer> send;
    std::optional<StoredBuffer> recv;
    std::optional<Subject> subject;
};

void check(const Tensor& tensor) {
    if (tensor.shape.size() > most_dimensions) throw Damage{"an array has more than 256 dimensions"};
    const bool strides_fit = tensor.strides.empty() || tensor.strides.size() == tensor.shape.size();
    if (!strides_fit) throw Damage{"an array's strides do not fit its shape"};
}

// Types may share children, so each one's depth is worked out once.
int depth_of(const DatatypePtr& type, std::unordered_map<const Datatype*, int>& known) {
    if (!type || type->children.empty()) return 1;
    if (type->sizes.size() > most_dimensions) return deepest_datatype + 1;
    if (const auto found = known.find(type.get()); found != known.end()) return found->second;
    int deepest = 0;
    for (const DatatypePtr& child : type->children) deepest = std::max(deepest, depth_of(child, known));
    return known[type.get()] = deepest + 1;
}

bool within_limits(const std::optional<Buffer>& buffer) {
    if (!buffer) return true;
    std::unordered_map<const Datatype*, int> depths;
    int depth = depth_of(buffer->type, depths);
    if (buffer->blocks) {
        for (const BlockRun& run : buffer->blocks->runs()) depth = std::max(depth, depth_of(run.first.type, depths));
    }
    return depth <= deepest_datatype && (!buffer->tensor || buffer->tensor->shape.size() <= most_dimensions);
}

}  // namespace

LOCKSTEP_LAYOUT(StoredDatatype, x.type.combiner, x.type.dtype, x.type.fortran_order, x.type.count, x.type.stride,
                x.type.lengths, x.type.displacements, x.type.sizes, x.type.starts, x.type.bounds.lower,
                x.type.bounds.extent, x.children);
LOCKSTEP_LAYOUT(StoredRun, x.peers, x.count, x.displacement, x.displacement_step, x.type);
LOCKSTEP_LAYOUT(Tensor, x.shape, x.strides, x.dtype, x.raw_memory, x.name);
LOCKSTEP_LAYOUT(Subject, x.module, x.purpose, x.parameters, added(x.naming));
LOCKSTEP_LAYOUT(StoredBuffer, x.count, x.type, x.blocks, x.tensor, x.device.memory, x.device.ordinal, x.null_address);
LOCKSTEP_LAYOUT(StoredFingerprint, x.call.op, x.call.form, x.call.api, x.call.reduce_op, x.call.refusal, x.call.root,
                x.call.in_place, x.call.object, x.call.ragged, x.call.aliased, x.call.overlaps_pending,
                x.call.only_enqueued, x.call.settings, x.call.repair, x.send, x.recv, added(x.call.flaw, x.subject));

bool within_limits(const Fingerprint& fingerprint) {
    return within_limits(fingerprint.send) && within_limits(fingerprint.recv);
}

std::optional<Key> DefinitionWriter::define(const DatatypePtr& type) {
    if (!type) return std::nullopt;
    const Key key{type->identity};
    if (!defined_.try_emplace(key.value).second) return key;
    StoredDatatype stored{.type = *type};
    for (const DatatypePtr& child : type->children) stored.children.push_back(define(child).value_or(Key{}));
    sink_({DefinitionKind::datatype, key, encode(stored)});
    return key;
}

std::optional<Key> DefinitionWriter::define(const std::shared_ptr<const PeerBlocks>& blocks) {
    if (!blocks) return std::nullopt;
    const Key key{blocks->identity()};
    if (!defined_.try_emplace(key.value).second) return key;
    std::vector<StoredRun> runs;
    for (const BlockRun& run : blocks->runs()) {
        runs.push_back(
            {run.peers, run.first.count, run.first.displacement, run.displacement_step, define(run.first.type)});
    }
    sink_({DefinitionKind::blocks, key, encode(runs)});
    return key;
}

Key DefinitionWriter::define(const Fingerprint& fingerprint) {
    const Key key{fingerprint.identity()};
    if (!defined_.try_emplace(key.value).second) return key;
    const auto stored = [&](const std::optional<Buffer>& buffer) -> std::optional<StoredBuffer> {
        if (!buffer) return std::nullopt;
        return StoredBuffer{.count = buffer->count,
                            .type = define(buffer->type),
                            .blocks = define(buffer->blocks),
                            .tensor = buffer->tensor ? std::optional{*buffer->tensor} : std::nullopt,
                            .device = buffer->device,
                            .null_address = buffer->null_address};
    };
    sink_({DefinitionKind::fingerprint, key,
           encode(StoredFingerprint{fingerprint, stored(fingerprint.send), stored(fingerprint.recv),
                                    fingerprint.subject ? std::optional{*fingerprint.subject} : std::nullopt})});
    return key;
}

Key DefinitionWriter::define(const CallSite& call_site) {
    const Key key{call_site.identity};
    if (defined_.try_emplace(key.value).second) sink_({DefinitionKind::call_site, key, encode(call_site.frames)});
    return key;
}

DefinitionReader::NestedType DefinitionReader::datatype(Key key, int levels_left) {
    const auto known = types_.find(key.value);
    if (levels_left < (known != types_.end() ? known->second.depth : 1)) {
        throw Damage{"a datatype is nested more than 256 deep"};
    }
    if (known != types_.end()) return known->second;
    auto [type, children] = decode<StoredDatatype>(source_(key));
    if (type.sizes.size() > most_dimensions) throw Damage{"a subarray has more than 256 dimensions"};
    NestedType nested{.depth = 1};
    for (const Key child_key : children) {
        NestedType child = datatype(child_key, levels_left - 1);
        nested.depth = std::max(nested.depth, child.depth + 1);
        type.children.push_back(std::move(child.type));
    }
    const Bounds bounds = type.bounds;
    try {
        nested.type = make_datatype(std::move(type), bounds);
    } catch (const Error& error) {
        throw Damage{error.what()};
    }
    return types_[key.value] = nested;
}

std::shared_ptr<const PeerBlocks> DefinitionReader::blocks(Key key) {
    if (const auto known = blocks_.find(key.value); known != blocks_.end()) return known->second;
    auto made = std::make_shared<PeerBlocks>();
    for (const StoredRun& run : decode<std::vector<StoredRun>>(source_(key))) {
        if (run.peers < 1 || run.peers > most_ranks - made->peers()) throw Damage{"a count vector is too long"};
        DatatypePtr type = run.type ? datatype(*run.type, deepest_datatype).type : nullptr;
        made->append({run.count, run.displacement, std::move(type)}, run.peers, run.displacement_step);
    }
    return blocks_[key.value] = made;
}

Fingerprint DefinitionReader::fingerprint(std::string_view body) {
    auto [fingerprint, send, recv, subject] = decode<StoredFingerprint>(body);
    if (subject) fingerprint.subject = std::make_shared<const Subject>(std::move(*subject));
    for (std::optional<Buffer>* side : {&fingerprint.send, &fingerprint.recv}) {
        std::optional<StoredBuffer>& stored = side == &fingerprint.send ? send : recv;
        if (!stored) continue;
        Buffer& buffer = side->emplace(
            Buffer{.count = stored->count, .device = stored->device, .null_address = stored->null_address});
        if (stored->type) buffer.type = datatype(*stored->type, deepest_datatype).type;
        if (stored->blocks) buffer.blocks = blocks(*stored->blocks);
        if (stored->tensor) {
            check(*stored->tensor);
            buffer.tensor = std::make_shared<const Tensor>(std::move(*stored->tensor));
        }
    }
    return std::move(fingerprint);
}

}  // namespace lockstep::spool
