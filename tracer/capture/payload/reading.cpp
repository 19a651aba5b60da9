#include "capture/payload/reading.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "capture/front/devices.hpp"
#include "capture/payload/blocks.hpp"
#include "capture/payload/host_scan.hpp"

namespace lockstep::capture {
namespace {

// Above this, asking the kernel whether the memory exists costs little beside reading it.
constexpr int64_t bytes_worth_probing = int64_t{4} << 20;

bool is_mapped(const std::byte* address) {
    static const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
    unsigned char resident = 0;
    return mincore(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) / page * page), 1, &resident) == 0;
}

// A count or displacement that has overflowed must crash in MPI, as it would without the tracer, and not here.
bool seems_readable(const Block& block, const void* base) {
    const auto offset = static_cast<int64_t>(block.address - reinterpret_cast<uintptr_t>(base));
    const Datatype& type = *block.type;
    const bool doubtful = base == nullptr || offset < 0 || offset + block.bytes() > bytes_worth_probing;
    if (!doubtful) return true;
    return is_mapped(block.at(type.true_bounds.lower)) &&
           is_mapped(block.at((block.count - 1) * type.bounds.extent + type.true_bounds.upper() - 1));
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

Scan read_block(const Block& block, std::vector<std::byte>* packed) {
    const auto bytes = static_cast<size_t>(block.bytes());
    if (bytes == 0) return {};
    const FloatFormat format = format_of(block.type->dtype);
    if (block.type->dense) {
        if (packed != nullptr) packed->insert(packed->end(), block.at(0), block.at(0) + bytes);
        return scan_on_host({block.at(0), bytes}, format);
    }
    PieceScanner scanner{format};
    Summary runs;  // of a mixed type, whose floats need not lie at multiples of their size
    for_each_run(*block.type, block.count, [&](int64_t offset, Dtype dtype, int64_t elements) {
        const std::span run{block.at(offset), static_cast<size_t>(elements * info(dtype).bytes)};
        if (packed != nullptr) packed->insert(packed->end(), run.begin(), run.end());
        scanner.add(run);
        const FloatFormat own = format.bytes == 0 ? format_of(dtype) : FloatFormat{};
        runs.add_run(own.bytes == 0 ? Scan{} : scan_on_host(run, own), run.size());
    });
    Scan scan = scanner.finish();
    scan.add(runs.whole);
    return scan;
}

void count_in(const std::vector<Block>& blocks, Summary& summary) {
    uint64_t bytes_before = summary.first_bad_byte();
    for (const Block& block : blocks) {
        if (block.bytes() == 0) continue;
        for_each_run(*block.type, block.count, [&](int64_t offset, Dtype dtype, int64_t elements) {
            const std::span run{block.at(offset), static_cast<size_t>(elements * info(dtype).bytes)};
            summary.non_finite_count += count_non_finite(run, dtype);
            const uint64_t passed = std::min<uint64_t>(bytes_before, run.size());
            summary.first_non_finite += static_cast<int64_t>(passed) / info(dtype).bytes;
            bytes_before -= passed;
        });
    }
}

// Most calls pass a few numbers side by side, which need none of the general case's lists. Empty for all others.
std::span<const std::byte> few_dense_bytes(const Region& region) {
    constexpr int64_t most_items = 1024;
    const Buffer& buffer = *region.buffer;
    if (buffer.blocks || buffer.tensor || region.peers > 1 || region.address == nullptr) return {};
    const Datatype* const type = buffer.type.get();
    if (type == nullptr || !type->layout_known || !type->dense || type->signature.bytes > most_items) return {};
    if (buffer.count < 0 || buffer.count > most_items) return {};
    return {static_cast<const std::byte*>(region.address), static_cast<size_t>(buffer.count * type->signature.bytes)};
}

}  // namespace

void Summary::add_run(const Scan& scan, uint64_t run_bytes) {
    const auto moved = [&](uint64_t offset) { return offset == nowhere ? nowhere : bytes + offset; };
    whole.add({0, moved(scan.first_nan), moved(scan.first_infinity)});
    bytes += run_bytes;
}

void Summary::add_block(const Scan& scan, uint64_t block_bytes) {
    checksums.push_back(scan.checksum(block_bytes));
    add_run(scan, block_bytes);
}

std::optional<Reading> read_region(const Region& region, uint64_t keep_up_to_bytes, Counting counting) {
    if (region.buffer == nullptr) return std::nullopt;
    const Buffer& buffer = *region.buffer;
    const Memory memory = buffer.device.memory;
    const bool on_host = memory == Memory::host || memory == Memory::pinned;
    if (!on_host && buffer.total_count() != 0) return std::nullopt;

    if (const std::span few = few_dense_bytes(region); !few.empty() && keep_up_to_bytes == 0) {
        std::optional<Reading> reading{std::in_place};
        reading->whole = scan_on_host(few, format_of(buffer.type->dtype));
        reading->checksums = std::vector{reading->whole.checksum(few.size())};
        reading->bytes = few.size();
        if (counting == Counting::none || reading->first_bad_byte() == nowhere) return reading;
    }

    std::vector<std::byte> in_order;
    const Tensor* tensor = buffer.tensor.get();
    if (tensor != nullptr && !tensor->raw_memory && !tensor->strides.empty() && tensor->elements() > 0) {
        pack_axis(*tensor, 0, static_cast<const std::byte*>(region.address), info(buffer.dtype()).bytes, in_order);
    }
    const void* const base = in_order.empty() ? region.address : in_order.data();
    const auto blocks = blocks_of(region, base);
    if (!blocks) return std::nullopt;
    uint64_t total = 0;
    for (const Block& block : *blocks) {
        if (block.bytes() > 0 && !seems_readable(block, base)) return std::nullopt;
        total += block.bytes();
    }
    if (!in_order.empty() && total > in_order.size()) return std::nullopt;

    Reading reading;
    reading.too_large_to_keep = keep_up_to_bytes > 0 && total > keep_up_to_bytes;
    const bool keep = total > 0 && total <= keep_up_to_bytes;
    const bool pack = keep && (blocks->size() > 1 || !blocks->front().type->dense || !in_order.empty());
    if (pack) reading.packed.reserve(total);
    for (const Block& block : *blocks)
        reading.add_block(read_block(block, pack ? &reading.packed : nullptr), block.bytes());
    if (counting == Counting::non_finite && reading.first_bad_byte() != nowhere) count_in(*blocks, reading);
    if (keep)
        reading.data = pack ? std::span<const std::byte>{reading.packed} : std::span{blocks->front().at(0), total};
    return reading;
}

std::vector<Stretch> device_stretches(const Region& region) {
    const Memory memory = region.buffer != nullptr ? region.buffer->device.memory : Memory::unknown;
    if (memory == Memory::unknown || memory == Memory::host) return {};
    std::vector<Stretch> stretches;
    const std::byte* last_byte = nullptr;
    for (const Block& block : blocks_of(region, region.address).value_or(std::vector<Block>{})) {
        Stretch& stretch = stretches.emplace_back();
        if (block.bytes() == 0) continue;
        if (!block.type->dense) return {};
        stretch = {block.at(0), static_cast<uint64_t>(block.bytes()), format_of(block.type->dtype)};
        last_byte = std::max(last_byte, block.at(block.bytes() - 1));
    }
    // A count that runs past the buffer must fail in the library's kernel, and not in ours.
    if (last_byte == nullptr || query_device(last_byte).memory != memory) return {};
    return stretches;
}

}  // namespace lockstep::capture
