#include "capture/repair/staging.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "capture/repair/corrected.hpp"

namespace lockstep::capture::repair {
namespace {

// In integers, since the address may be MPI_BOTTOM.
void* offset_from(const void* address, int64_t bytes) {
    return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) + bytes);
}

}  // namespace

Bounds touched_bytes(const Buffer& buffer, int64_t blocks, bool displaced) {
    int64_t lowest = INT64_MAX;
    int64_t highest = INT64_MIN;
    const auto cover = [&](const DatatypePtr& type, int64_t first_byte, int64_t items) {
        if (items == 0) return;
        const int64_t reach = (items - 1) * type->bounds.extent;
        lowest = std::min(lowest, first_byte + type->true_bounds.lower + std::min<int64_t>(reach, 0));
        highest = std::max(highest, first_byte + type->true_bounds.upper() + std::max<int64_t>(reach, 0));
    };
    if (!buffer.blocks || !displaced) {
        cover(buffer.type, 0, buffer.blocks ? buffer.blocks->total_count() : buffer.count * blocks);
    } else {
        // A w call has a type for each block, and counts its displacements in bytes.
        const int64_t unit = buffer.type ? buffer.type->bounds.extent : 1;
        for (const BlockRun& run : buffer.blocks->runs()) {
            for (const int32_t peer : {run.first_peer, run.end_peer() - 1}) {
                cover(buffer.type ? buffer.type : run.first.type, run.displacement_of(peer) * unit, run.first.count);
            }
        }
    }
    return lowest < highest ? Bounds{lowest, highest - lowest} : Bounds{};
}

const void* Mirror::take(const void* address, Device device, Bounds touched) {
    original_ = offset_from(address, touched.lower);
    device_ = device;
    size_ = touched.extent;
    bytes_ = std::make_unique_for_overwrite<char[]>(size_);
    copy_bytes(bytes_.get(), {}, original_, device_, size_);
    return offset_from(bytes_.get(), -touched.lower);
}

void Mirror::write_back() const { copy_bytes(original_, device_, bytes_.get(), {}, size_); }

void pack(const Datatype& type, int64_t items, const void* address, char* packed) {
    for_each_run(type, items, [&](int64_t offset, Dtype dtype, int64_t elements) {
        std::memcpy(packed, offset_from(address, offset), elements * info(dtype).bytes);
        packed += elements * info(dtype).bytes;
    });
}

void unpack(const Datatype& type, int64_t items, const char* packed, void* address) {
    for_each_run(type, items, [&](int64_t offset, Dtype dtype, int64_t elements) {
        std::memcpy(offset_from(address, offset), packed, elements * info(dtype).bytes);
        packed += elements * info(dtype).bytes;
    });
}

void flip_top_bits(char* data, int64_t elements, int element_bytes) {
    char* top = data + (std::endian::native == std::endian::little ? element_bytes - 1 : 0);
    for (int64_t element = 0; element < elements; ++element, top += element_bytes)
        *top = static_cast<char>(*top ^ 0x80);
}

}  // namespace lockstep::capture::repair
