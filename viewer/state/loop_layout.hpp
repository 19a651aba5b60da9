#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "viewer/state/landmarks.hpp"

namespace lockstep::viewer {

// Where the Aligned view has a sheet's columns. Each has a position, and all those of a folded loop share one.
class LoopLayout {
public:
    // `moved` tells where a column of the sheet before is now, so that opened loops stay open.
    void lay_out(std::shared_ptr<const Landmarks> landmarks, const std::function<uint32_t(uint32_t)>& moved);

    [[nodiscard]] uint32_t size() const { return position_of(columns()); }
    [[nodiscard]] uint32_t position_of(uint32_t column) const;
    // The first column there. Past the last position, it is the one past the last.
    [[nodiscard]] uint32_t column_at(uint32_t position) const;
    // Null unless a loop is folded there.
    [[nodiscard]] const Loop* block_at(uint32_t position) const;
    [[nodiscard]] bool all_folded() const { return !all_open_ && opened_.empty(); }

    // The loops inside it stay folded.
    void open(const Loop& loop);
    void open_around(uint32_t column);
    void set_all_open(bool open);

private:
    struct Block {
        const Loop* loop = nullptr;
        uint32_t first = 0;  // the loop's, at hand for searching
        uint32_t position = 0;
    };

    [[nodiscard]] uint32_t columns() const { return landmarks_ ? landmarks_->columns : 0; }
    void place_blocks();

    std::shared_ptr<const Landmarks> landmarks_;
    std::vector<Block> blocks_;
    std::set<std::pair<uint32_t, uint32_t>> opened_;  // by first column and level, which stay as a loop grows
    bool all_open_ = false;
};

}  // namespace lockstep::viewer
