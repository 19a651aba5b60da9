#include "store/count_vector.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "spool/records.hpp"

// Counts and displacements may be garbage, so all arithmetic on them is unsigned, and wraps.
namespace lockstep::store {
namespace {

size_t width_of(const CountVector& vector) {
    return vector.runs == 0 ? 0 : std::min<size_t>(vector.counts.size() * 8 / vector.runs, 64);
}

// Visits the bytes that hold some bits: each with how many of the bits lie before it, and its own first one among them.
void for_each_byte(size_t first_bit, size_t bits, const auto& visit) {
    for (size_t done = 0; done < bits; done += 8 - (first_bit + done) % 8) {
        visit((first_bit + done) / 8, done, (first_bit + done) % 8);
    }
}

}  // namespace

CountVector CountVector::of(const PeerBlocks& blocks) {
    CountVector vector{.runs = static_cast<uint32_t>(blocks.runs().size())};
    uint64_t largest = 0;
    for (const BlockRun& run : blocks.runs()) {
        if (vector.unit != 1) vector.unit = std::gcd<uint64_t, uint64_t>(vector.unit, run.first.count);
        largest = std::max<uint64_t>(largest, run.first.count);
    }
    vector.unit = std::max<uint64_t>(vector.unit, 1);
    vector.counts.resize((std::bit_width(largest / vector.unit) * vector.runs + 7) / 8);
    const size_t width = width_of(vector);
    uint64_t end = 0;
    for (size_t index = 0; index < vector.runs; ++index) {
        const BlockRun& run = blocks.runs()[index];
        const auto count = static_cast<uint64_t>(run.first.count);
        const uint64_t units = count / vector.unit;
        for_each_byte(index * width, width, [&](size_t byte, size_t done, size_t shift) {
            vector.counts[byte] = static_cast<char>(vector.counts[byte] | units >> done << shift);
        });
        const auto note = [&](auto& list, uint64_t value) {
            if (value == 0) return;
            list.resize(vector.runs);
            list[index] = value;
        };
        note(vector.more_peers, run.peers - 1);
        if (count == 0) continue;
        note(vector.gaps, run.first.displacement - end);
        if (run.peers > 1) note(vector.inner_gaps, run.displacement_step - count);
        end = run.displacement_of(run.end_peer() - 1) + count;
    }
    return vector;
}

std::shared_ptr<const PeerBlocks> CountVector::blocks() const {
    auto blocks = std::make_shared<PeerBlocks>();
    const size_t width = width_of(*this);
    uint64_t end = 0;
    for (size_t index = 0; index < runs; ++index) {
        uint64_t units = 0;
        for_each_byte(index * width, width, [&](size_t byte, size_t done, size_t shift) {
            units |= uint64_t{static_cast<unsigned char>(counts[byte])} >> shift << done;
        });
        const uint64_t count = (width < 64 ? spool::low_bits(units, static_cast<int>(width)) : units) * unit;
        const auto item = [&](const auto& list) -> uint64_t { return index < list.size() ? list[index] : 0; };
        const uint64_t peers = item(more_peers) + 1;
        if (blocks->peers() + peers > spool::most_ranks) throw spool::Damage{"a count vector is too long"};
        const uint64_t start = end + item(gaps);
        const uint64_t step = count + item(inner_gaps);
        blocks->append({static_cast<int64_t>(count), static_cast<int64_t>(start)}, static_cast<int32_t>(peers),
                       static_cast<int64_t>(step));
        if (count != 0) end = start + (peers - 1) * step + count;
    }
    return blocks;
}

}  // namespace lockstep::store
