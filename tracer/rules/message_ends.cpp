#include "rules/message_ends.hpp"

#include <algorithm>

#include "rules/tensors.hpp"

namespace lockstep {
namespace {

// The signature of the first bytes of a row of such items. It is shorter if they end inside an element.
Signature prefix(const Datatype& type, int64_t bytes) {
    if (type.signature.bytes == 0) return {};
    Signature whole = type.signature.times(bytes / type.signature.bytes);
    bytes %= type.signature.bytes;
    const bool has_blocks = type.combiner == Combiner::structure || type.combiner == Combiner::pair;
    for (size_t block = 0; bytes > 0 && block < type.children.size(); ++block) {
        const Datatype& child = *type.children[block];
        const int64_t taken = has_blocks ? std::min(bytes, child.signature.times(type.lengths[block]).bytes) : bytes;
        whole = whole.followed_by(prefix(child, taken));
        bytes -= taken;
    }
    return whole;
}

bool is_one_byte(const Signature& amount) { return amount.bytes == amount.elements; }

// MPI_PACKED matches any type. MPI_BYTE against typed data is illegal, but works (MPI-4.1 3.3.1). Other libraries have
// no untyped bytes, so programs use uint8 for that.
Misfit compare_types(const Signature& sent, const Signature& expected, const BackEnd& back_end) {
    const auto either_is = [&](Dtype dtype) { return sent.dtype == dtype || expected.dtype == dtype; };
    if (sent == expected || either_is(Dtype::packed)) return Misfit::none;
    if (sent.bytes != expected.bytes) return Misfit::other_type;
    if (is_one_byte(sent) && is_one_byte(expected) && either_is(Dtype::byte)) return Misfit::none;
    if (either_is(Dtype::byte)) return Misfit::bytes_against_typed;
    return either_is(Dtype::uint8) && !back_end.has_mpi_arguments ? Misfit::none : Misfit::other_type;
}

}  // namespace

Misfit compare_ends(const Buffer& sent, const Buffer& room, const BackEnd& back_end) {
    if (!sent.type || !room.type || sent.count < 0 || room.count < 0) return Misfit::none;
    const Signature amount = sent.type->signature.times(sent.count);
    const Signature capacity = room.type->signature.times(room.count);
    if (amount.elements == 0 && (back_end.allows_short_messages || capacity.elements == 0)) return Misfit::none;
    if (sent.type->signature.dtype == Dtype::unknown || room.type->signature.dtype == Dtype::unknown)
        return Misfit::none;

    const bool same_type = sent.type->signature.dtype == room.type->signature.dtype;
    const bool only_the_type =
        !same_type && amount.elements == capacity.elements && !is_one_byte(amount) && !is_one_byte(capacity);
    if (amount.bytes > capacity.bytes) return only_the_type ? Misfit::other_type : Misfit::too_long;
    if (amount.bytes < capacity.bytes && !back_end.allows_short_messages)
        return only_the_type ? Misfit::other_type : Misfit::too_short;
    if (const Misfit misfit = compare_types(amount, prefix(*room.type, amount.bytes), back_end); misfit != Misfit::none)
        return misfit;
    const bool whole_arrays = sent.tensor && room.tensor && sent.tensor->elements() == amount.elements &&
                              room.tensor->elements() == amount.elements && same_type;
    return whole_arrays && !shapes_fit(*sent.tensor, *room.tensor) ? Misfit::other_shape : Misfit::none;
}

}  // namespace lockstep
