#include "capture/front/payload.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "capture/front/checksum.hpp"

namespace lockstep::capture {
namespace {

// Hashing hides the wait for memory, and the scan then finds the piece in the first-level cache.
constexpr size_t piece_bytes = size_t{16} << 10;
// Above this, asking the kernel whether the memory exists costs little beside reading it.
constexpr int64_t bytes_worth_probing = int64_t{4} << 20;

const ChecksumKernels& kernels() {
#ifdef __x86_64__
    static const bool has_avx2 = __builtin_cpu_supports("avx2");
    if (has_avx2) return avx2_checksum_kernels;
#endif
    return portable_checksum_kernels;
}

struct FloatFormat {
    size_t bytes = 0;
    uint64_t exponents = 0;  // of all the numbers in 8 bytes
};

FloatFormat format_of(Dtype dtype) {
    switch (dtype) {
        case Dtype::float16:
        case Dtype::complex32: return {2, 0x7c007c007c007c00};
        case Dtype::bfloat16: return {2, 0x7f807f807f807f80};
        case Dtype::float32:
        case Dtype::complex64: return {4, 0x7f8000007f800000};
        case Dtype::float64:
        case Dtype::complex128: return {8, 0x7ff0000000000000};
        // 16 bytes may be C's long double or Fortran's quadruple precision, and nothing here tells which.
        default: return {};
    }
}

void classify_non_finite(std::span<const std::byte> data, FloatFormat format, Reading& reading) {
    const uint64_t magnitude = (uint64_t{1} << (8 * format.bytes - 1)) - 1;
    const uint64_t infinity = format.exponents & magnitude;
    for (size_t at = 0; at + format.bytes <= data.size(); at += format.bytes) {
        uint64_t bits = 0;
        std::memcpy(&bits, &data[at], format.bytes);
        reading.has_nan = reading.has_nan || (bits & magnitude) > infinity;
        reading.has_infinity = reading.has_infinity || (bits & magnitude) == infinity;
    }
}

struct Block {
    uintptr_t address = 0;
    const Datatype* type = nullptr;  // null for an empty block
    int64_t count = 0;

    [[nodiscard]] int64_t bytes() const { return type != nullptr ? type->signature.bytes * count : 0; }
    [[nodiscard]] const std::byte* at(int64_t offset) const {
        return reinterpret_cast<const std::byte*>(address + offset);
    }
};

bool is_mapped(const std::byte* address) {
    static const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
    unsigned char resident = 0;
    return mincore(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) / page * page), 1, &resident) == 0;
}

// A count or displacement that has overflowed must crash in MPI, as it would without the tracer, and not here.
bool seems_readable(const Block& block, int64_t offset, const void* base) {
    const Datatype& type = *block.type;
    const bool doubtful = base == nullptr || offset < 0 || offset + block.bytes() > bytes_worth_probing;
    if (!doubtful) return true;
    return is_mapped(block.at(type.true_bounds.lower)) &&
           is_mapped(block.at((block.count - 1) * type.bounds.extent + type.true_bounds.upper() - 1));
}

std::optional<std::vector<Block>> blocks_of(const Region& region, const void* base) {
    const Buffer& buffer = *region.buffer;
    std::vector<Block> blocks(buffer.blocks ? buffer.blocks->peers() : std::max(region.peers, 1));
    int64_t adjoining = 0;
    for (size_t peer = 0; peer < blocks.size(); ++peer) {
        const PeerBlock given = buffer.block_for(static_cast<int32_t>(peer));
        if (given.count == 0) continue;
        if (given.count < 0 || !given.type || !given.type->layout_known) return std::nullopt;
        const int64_t extent = given.type->bounds.extent;
        int64_t offset = adjoining;
        int64_t span = 0;
        const bool displaced = buffer.blocks && !region.blocks_adjoin;
        if ((displaced && __builtin_mul_overflow(given.displacement, buffer.type ? extent : 1, &offset)) ||
            __builtin_mul_overflow(given.count, given.type->signature.bytes, &span) ||
            __builtin_mul_overflow(given.count, extent, &span) || __builtin_add_overflow(offset, span, &adjoining)) {
            return std::nullopt;
        }
        blocks[peer] = {reinterpret_cast<uintptr_t>(base) + offset, given.type.get(), given.count};
        if (blocks[peer].bytes() > 0 && !seems_readable(blocks[peer], offset, base)) return std::nullopt;
    }
    return blocks;
}

void pack_axis(const Tensor& tensor, size_t axis, const std::byte* from, int64_t element, std::vector<std::byte>& to) {
    if (axis + 1 == tensor.shape.size() && tensor.strides[axis] == 1) {
        to.insert(to.end(), from, from + tensor.shape[axis] * element);
    } else if (axis == tensor.shape.size()) {
        to.insert(to.end(), from, from + element);
    } else {
        for (int64_t index = 0; index < tensor.shape[axis]; ++index) {
            pack_axis(tensor, axis + 1, from + index * tensor.strides[axis] * element, element, to);
        }
    }
}

uint64_t read_block(const Block& block, bool find_non_finite, bool pack, Reading& reading) {
    const ChecksumKernels& kernel = kernels();
    const auto inspect = [&](std::span<const std::byte> piece, Dtype dtype) {
        if (pack) reading.packed.insert(reading.packed.end(), piece.begin(), piece.end());
        const FloatFormat format = find_non_finite ? format_of(dtype) : FloatFormat{};
        if (format.bytes > 0 && kernel.any_non_finite(piece.data(), piece.size(), format.exponents)) {
            classify_non_finite(piece, format, reading);
        }
    };
    const auto bytes = static_cast<size_t>(block.bytes());
    if (bytes == 0) return kernel.hash(nullptr, 0);
    if (block.type->dense && (bytes <= piece_bytes || !find_non_finite)) {
        inspect({block.at(0), bytes}, block.type->dtype);
        return kernel.hash(block.at(0), bytes);
    }
    HashState state;
    kernel.start(state);
    for_each_run(*block.type, block.count, [&](int64_t offset, Dtype dtype, int64_t elements) {
        const std::span run{block.at(offset), static_cast<size_t>(elements * info(dtype).bytes)};
        for (size_t done = 0; done < run.size(); done += piece_bytes) {
            const std::span piece = run.subspan(done, std::min(piece_bytes, run.size() - done));
            kernel.add(state, piece.data(), piece.size());
            inspect(piece, dtype);
        }
    });
    return kernel.finish(state);
}

}  // namespace

std::optional<Reading> read_region(const Region& region, ReadingOptions options) {
    if (region.buffer == nullptr) return std::nullopt;
    const Buffer& buffer = *region.buffer;
    const Memory memory = buffer.device.memory;
    const bool on_host = memory == Memory::host || memory == Memory::pinned;
    if (!on_host && buffer.total_count() != 0) return std::nullopt;

    std::vector<std::byte> in_order;
    const Tensor* tensor = buffer.tensor.get();
    if (tensor != nullptr && !tensor->raw_memory && !tensor->strides.empty() && tensor->elements() > 0) {
        pack_axis(*tensor, 0, static_cast<const std::byte*>(region.address), info(buffer.dtype()).bytes, in_order);
    }
    const auto blocks = blocks_of(region, in_order.empty() ? region.address : in_order.data());
    if (!blocks) return std::nullopt;
    uint64_t total = 0;
    for (const Block& block : *blocks) total += block.bytes();
    if (!in_order.empty() && total > in_order.size()) return std::nullopt;

    Reading reading;
    reading.too_large_to_keep = options.keep_up_to_bytes > 0 && total > options.keep_up_to_bytes;
    const bool keep = total > 0 && total <= options.keep_up_to_bytes;
    const bool pack = keep && (blocks->size() > 1 || !blocks->front().type->dense || !in_order.empty());
    if (pack) reading.packed.reserve(total);
    for (const Block& block : *blocks) {
        reading.checksums.push_back(read_block(block, options.find_non_finite, pack, reading));
    }
    if (keep)
        reading.data = pack ? std::span<const std::byte>{reading.packed} : std::span{blocks->front().at(0), total};
    return reading;
}

}  // namespace lockstep::capture
