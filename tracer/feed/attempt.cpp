#include "feed/attempt.hpp"

namespace lockstep::feed {
namespace {

bool same_items(const PeerBlock& now, const PeerBlock& recorded) {
    if (now.count != recorded.count) return false;
    if (now.count == 0 || !now.type || !recorded.type) return now.count == 0 || now.type == recorded.type;
    return now.type->signature == recorded.type->signature && now.type->derived() == recorded.type->derived();
}

// Where the items lie is the program's own business, unless the library sees an array.
bool same_side(const std::optional<Buffer>& now, const std::optional<Buffer>& recorded) {
    if (!now || !recorded) return !now && !recorded;
    const auto peers = [](const Buffer& buffer) { return buffer.blocks ? buffer.blocks->peers() : 1; };
    if (peers(*now) != peers(*recorded) || now->null_address != recorded->null_address) return false;
    for (int32_t peer = 0; peer < peers(*now); ++peer) {
        if (!same_items(now->block_for(peer), recorded->block_for(peer))) return false;
    }
    return !now->tensor || !recorded->tensor ||
           (now->tensor->shape == recorded->tensor->shape && now->tensor->strides == recorded->tensor->strides);
}

bool same_arguments(const Fingerprint& now, const Fingerprint& recorded) {
    if (now.op != recorded.op || now.form != recorded.form || now.api != recorded.api || now.root != recorded.root ||
        now.reduce_op != recorded.reduce_op || now.object != recorded.object)
        return false;
    // The sizes of objects are filled in at the end, and the call's parts are compared anyway.
    return now.object ||
           (now.in_place == recorded.in_place && now.aliased == recorded.aliased && now.refusal == recorded.refusal &&
            now.settings == recorded.settings && now.flaw.empty() == recorded.flaw.empty() &&
            same_side(now.send, recorded.send) && same_side(now.recv, recorded.recv));
}

// The record has what a wildcard matched.
bool same_envelope(const Address& now, const Address& recorded) {
    return ((now.wildcards & Message::any_peer) != 0 || now.peer == recorded.peer) &&
           ((now.wildcards & Message::any_tag) != 0 || now.tag == recorded.tag);
}

}  // namespace

bool is_same(const Attempt& now, const Attempt& recorded) {
    if (now.comm != recorded.comm || now.message.has_value() != recorded.message.has_value()) return false;
    if (!now.message) return now.nesting == recorded.nesting && same_arguments(now.arguments, recorded.arguments);
    if (!same_envelope(*now.message, *recorded.message)) return false;
    // The record shows a matched probe as the receive that followed it, which has no wildcards.
    if (now.message->function.ends_with("probe")) return recorded.arguments.recv.has_value();
    return now.message->function == recorded.message->function &&
           now.message->wildcards == recorded.message->wildcards && now.message->count == recorded.message->count &&
           same_arguments(now.arguments, recorded.arguments);
}

}  // namespace lockstep::feed
