#include "rules/value_layouts.hpp"

#include "rules/geometry.hpp"

namespace lockstep {

ArrayLayout array_layout(const Fingerprint& call, const Seat& seat, DataRole role) {
    const Side usual = role == DataRole::input ? Side::send : Side::recv;
    const Side side = buffer_of(call, usual) ? usual : usual == Side::send ? Side::recv : Side::send;
    if (!buffer_of(call, side)) return {};
    Buffer buffer = *buffer_of(call, side);
    const Flow flow = info(call.op).flow;
    if (!per_peer(call.op, side) || call.ragged) return ArrayLayout{buffer};
    if (side == usual || flow == Flow::alltoall)
        return ArrayLayout{buffer, {block_count(call.op, side, seat), blocks_adjoin(call.op)}};
    const PeerBlock own = buffer.block_for(local_rank(seat));
    buffer.count = own.count;
    buffer.type = own.type;
    buffer.blocks = nullptr;
    return ArrayLayout{buffer};
}

}  // namespace lockstep
