#include "rules/overlaps.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <vector>

namespace lockstep {
namespace {

using PeerPair = std::pair<int32_t, int32_t>;

// Every rank's call is judged, so the work for one must stay well below a millisecond.
constexpr size_t most_pieces = 8192;
// No address space is that large, and sums of such numbers do not overflow.
constexpr int64_t furthest = int64_t{1} << 60;

struct Piece {
    int64_t begin = 0;
    int64_t end = 0;
    int32_t peer = 0;
};

std::optional<int64_t> product(int64_t left, int64_t right) {
    if (__builtin_mul_overflow(left, right, &left) || left > furthest || left < -furthest) return std::nullopt;
    return left;
}

std::optional<PeerPair> first_overlap(std::vector<Piece> pieces) {
    std::ranges::sort(pieces, {}, [](const Piece& piece) { return std::pair{piece.begin, piece.peer}; });
    const Piece* longest = nullptr;
    for (const Piece& piece : pieces) {
        if (longest && piece.begin < longest->end && piece.peer != longest->peer)
            return PeerPair{longest->peer, piece.peer};
        if (!longest || piece.end > longest->end) longest = &piece;
    }
    return std::nullopt;
}

// Places a buffer's blocks either in items of its one datatype, or in bytes.
class Layout {
public:
    enum class Unit : uint8_t { items, bytes };

    Layout(const Buffer& buffer, int32_t peers, Unit unit) : buffer_{buffer}, peers_{peers}, unit_{unit} {}

    [[nodiscard]] std::optional<PeerPair> overlap() const {
        if (ascends()) return std::nullopt;
        const std::vector<Piece> hulls = all_hulls();
        const std::optional<PeerPair> suspects = first_overlap(hulls);
        if (!suspects || unit_ == Unit::items) return suspects;
        std::vector<Piece> pieces;
        for (const Piece& hull : hulls) add_pieces(hull, std::max<size_t>(most_pieces / hulls.size(), 1), pieces);
        return first_overlap(std::move(pieces));
    }

private:
    [[nodiscard]] const Datatype* type_of(const PeerBlock& block) const {
        return (buffer_.type ? buffer_.type : block.type).get();
    }
    [[nodiscard]] std::optional<int64_t> start_of(int64_t displacement) const {
        return product(displacement, unit_ == Unit::bytes && buffer_.type ? buffer_.type->bounds.extent : 1);
    }

    // From a block's first place to its last. Nothing for one that is empty, or whose layout is unknown or absurd.
    [[nodiscard]] std::optional<Piece> hull_of(const BlockRun& run, int32_t peer) const {
        const Datatype* const type = type_of(run.first);
        const int64_t count = run.first.count;
        const std::optional<int64_t> start = start_of(run.displacement_of(peer));
        if (!start || count <= 0 || count > furthest || !type || type->signature.bytes == 0) return std::nullopt;
        if (unit_ == Unit::items) return Piece{*start, *start + count, peer};
        const Bounds item = type->true_bounds;
        const std::optional<int64_t> last = product(count - 1, type->bounds.extent);
        if (!last || !type->layout_known || !product(item.lower, 1) || !product(item.extent, 1)) return std::nullopt;
        return Piece{*start + item.lower + std::min<int64_t>(*last, 0),
                     *start + item.upper() + std::max<int64_t>(*last, 0), peer};
    }

    // The usual case, which takes no step per peer.
    [[nodiscard]] bool ascends() const {
        int64_t end = std::numeric_limits<int64_t>::min();
        for (const BlockRun& run : buffer_.blocks->runs()) {
            if (run.first.count == 0) continue;
            const std::optional<Piece> first = hull_of(run, run.first_peer);
            const std::optional<Piece> last = hull_of(run, run.end_peer() - 1);
            if (!first || !last || first->begin < end) return false;
            if (run.peers > 1 && (last->begin - first->begin) / (run.peers - 1) < first->end - first->begin)
                return false;
            end = last->end;
        }
        return true;
    }

    [[nodiscard]] std::vector<Piece> all_hulls() const {
        std::vector<Piece> hulls;
        for (const BlockRun& run : buffer_.blocks->runs()) {
            const int32_t end_peer = run.first.count > 0 ? std::min(run.end_peer(), peers_) : 0;
            for (int32_t peer = run.first_peer; peer < end_peer; ++peer) {
                if (const std::optional<Piece> hull = hull_of(run, peer)) hulls.push_back(*hull);
            }
        }
        return hulls;
    }

    void add_pieces(const Piece& hull, size_t most, std::vector<Piece>& pieces) const {
        const PeerBlock block = buffer_.blocks->at(hull.peer);
        const Datatype& type = *type_of(block);
        if (product(block.count, type.signature.bytes) == hull.end - hull.begin) return pieces.push_back(hull);
        struct Enough {};
        const RunVisitor add = [&](int64_t offset, Dtype dtype, int64_t elements) {
            pieces.push_back({offset, offset + elements * info(dtype).bytes, hull.peer});
            if (--most == 0) throw Enough{};
        };
        try {
            for_each_run(type, block.count, add, start_of(block.displacement).value_or(0));
        } catch (const Enough&) {
            // The rest goes unchecked.
        }
    }

    const Buffer& buffer_;
    int32_t peers_;
    Unit unit_;
};

}  // namespace

std::optional<std::pair<int32_t, int32_t>> overlapping_blocks(const Buffer& buffer, int32_t peers) {
    if (!buffer.blocks) return std::nullopt;
    if (buffer.type) {
        if (const auto same_items = Layout{buffer, peers, Layout::Unit::items}.overlap()) return same_items;
        // Different items share bytes only if the type was resized to less than it touches.
        if (buffer.type->true_bounds.extent <= std::abs(buffer.type->bounds.extent)) return std::nullopt;
    }
    return Layout{buffer, peers, Layout::Unit::bytes}.overlap();
}

}  // namespace lockstep
