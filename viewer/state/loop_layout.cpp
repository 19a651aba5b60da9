#include "viewer/state/loop_layout.hpp"

#include <algorithm>

namespace lockstep::viewer {

void LoopLayout::lay_out(std::shared_ptr<const Landmarks> landmarks, const std::function<uint32_t(uint32_t)>& moved) {
    landmarks_ = std::move(landmarks);
    for (const auto& [first, level] : std::exchange(opened_, {})) {
        if (const uint32_t now = moved(first); now != no_id) opened_.emplace(now, level);
    }
    place_blocks();
}

void LoopLayout::place_blocks() {
    blocks_.clear();
    if (all_open_) return;
    uint32_t hidden = 0;
    for (const Loop& loop : landmarks_->loops) {
        const bool is_inside_block = !blocks_.empty() && loop.first < blocks_.back().loop->end;
        if (is_inside_block || opened_.contains({loop.first, loop.level})) continue;
        blocks_.push_back({&loop, loop.first, loop.first - hidden});
        hidden += loop.end - loop.first - 1;
    }
}

uint32_t LoopLayout::position_of(uint32_t column) const {
    const auto next = std::ranges::upper_bound(blocks_, column, {}, &Block::first);
    if (next == blocks_.begin()) return column;
    const Block& block = *std::prev(next);
    return column < block.loop->end ? block.position : block.position + 1 + (column - block.loop->end);
}

uint32_t LoopLayout::column_at(uint32_t position) const {
    const auto next = std::ranges::upper_bound(blocks_, position, {}, &Block::position);
    if (next == blocks_.begin()) return std::min(position, columns());
    const Block& block = *std::prev(next);
    if (position == block.position) return block.first;
    return block.loop->end + std::min(position - block.position - 1, columns() - block.loop->end);
}

const Loop* LoopLayout::block_at(uint32_t position) const {
    const auto found = std::ranges::lower_bound(blocks_, position, {}, &Block::position);
    return found != blocks_.end() && found->position == position ? found->loop : nullptr;
}

void LoopLayout::open(const Loop& loop) {
    opened_.emplace(loop.first, loop.level);
    place_blocks();
}

void LoopLayout::open_around(uint32_t column) {
    while (const Loop* const loop = block_at(position_of(column))) open(*loop);
}

void LoopLayout::set_all_open(bool open) {
    all_open_ = open;
    opened_.clear();
    place_blocks();
}

}  // namespace lockstep::viewer
