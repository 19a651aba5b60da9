// The Timeline's waits for messages. As with calls, those too short to tell apart merge into columns.
#include <fmt/core.h>

#include "analysis/message_times.hpp"
#include "model/path.hpp"
#include "model/text.hpp"
#include "viewer/panels/call_words.hpp"
#include "viewer/panels/message_layer.hpp"

namespace lockstep::viewer {
namespace {

constexpr size_t most_targets_told = 4;

std::string target_text(const WaitTarget& target) {
    if (target.kind == WaitKind::collective) return "for a nonblocking collective";
    return (target.kind == WaitKind::send ? "for its send to " : "for a message from ") +
           (target.peer == unknown_rank ? "any rank" : fmt::format("rank {}", target.peer)) +
           (target.tag < 0 ? "" : fmt::format(" with tag {}", target.tag));
}

class WaitPainter {
public:
    WaitPainter(const Session& session, const LaneArea& area, const LaneArea::Placed& placed, float block_width)
        : session_{session},
          run_{session.run()},
          area_{area},
          id_{placed.lane.process},
          track_{track_of(placed.rect, false)},
          strip_{track_of(placed.rect, true)},
          block_width_{block_width},
          is_hovered_{area.hovered == &placed} {}

    std::string paint() && {
        if (const Traffic* const traffic = session_.traffic()) {
            paint_missing(*traffic);
            paint_ended(traffic->processes[id_].waits);
        }
        for (const Wait& wait : run_.open_waits(id_)) paint_open(wait);
        return std::move(tooltip_);
    }

private:
    using Waits = std::vector<Blocked>;

    [[nodiscard]] float x_of(int64_t time_ns) const { return area_.x_of(static_cast<double>(time_ns)); }
    [[nodiscard]] bool is_under_pointer(const Rect& rect) const {
        return is_hovered_ && rect.inset(-px(1), 0).contains(ImGui::GetMousePos());
    }
    [[nodiscard]] Rect rect_of(int64_t from_ns, int64_t to_ns) const {
        const float left = x_of(from_ns);
        return track_.between(left, std::max(left + px(2), x_of(to_ns))).within(area_.plot.inset(-px(8), 0));
    }
    [[nodiscard]] Colour colour_of(const Blocked& wait, float strength) const {
        const bool shown = passes(session_.sheet().filter, *wait.cause.origin, *wait.place);
        return mix(palette().canvas, palette().blocked, shown ? strength : strength * 0.15F);
    }

    void paint_missing(const Traffic& traffic) {
        const int64_t until_ns = traffic.processes[id_].complete_from_ns;
        if (until_ns == no_time) return;
        const Rect rect = strip_.between(area_.plot.left, x_of(until_ns)).within(area_.plot);
        if (rect.empty()) return;
        hatch(rect, palette().faint);
        describe::drawn("unkept", "", rect);
        if (!is_under_pointer(rect)) return;
        tooltip_ = traffic.latest_only
                       ? "Earlier messages are not shown\nWhile the job runs, only its latest are read."
                       : "Earlier messages are not in the trace\nUnder MPI, run --messages keeps them all.";
    }

    void paint_ended(const Waits& waits) {
        const double first_ns = area_.position_at(area_.plot.left);
        auto wait = std::ranges::partition_point(
            waits, [&](const Blocked& each) { return static_cast<double>(each.reach_ns) < first_ns; });
        // While one thread waits from far left of the view, others may have made any number of waits.
        const auto in_view = std::ranges::partition_point(
            waits, [&](const Blocked& each) { return static_cast<double>(each.from_ns) < first_ns; });
        if (wait + 1 < in_view) {
            paint_one(wait);
            wait = in_view - 1;
        }
        while (wait != waits.end() && x_of(wait->from_ns) <= area_.plot.right) {
            const double block_end_ns = static_cast<double>(wait->from_ns) + block_width_ / area_.pixels_per_unit();
            auto end = std::partition_point(wait + 1, waits.end(), [&](const Blocked& each) {
                return static_cast<double>(each.from_ns) < block_end_ns;
            });
            // The last of a block may be a long one.
            const auto last = end - 1;
            if (last != wait && x_of(last->to_ns) - x_of(last->from_ns) > block_width_) end = last;
            end - wait == 1 ? paint_one(wait) : paint_column(wait, end);
            wait = end;
        }
    }

    void paint_one(Waits::const_iterator wait) {
        if (wait->count > 1) return paint_column(wait, wait + 1);
        const Rect rect = rect_of(wait->from_ns, wait->to_ns);
        paint_box(
            rect, wait->place->function, [&] { return wait->cause.peer_text(); },
            colour_of(*wait, rect.width() < px(8) ? 0.7F : 0.4F), colour_of(*wait, 1));
        describe::drawn("blocked", wait->place->function, rect);
        if (!is_under_pointer(rect)) return;
        tooltip_ = fmt::format("Rank {} was blocked in {} for {}\n{}{}It waited for its {}", wait->cause.origin->rank,
                               wait->place->function, duration_text(wait->blocked_ns), wait->place->path,
                               wait->place->path.empty() ? "" : "\n", wait->cause.text());
    }

    // It hangs from the top of the track, since the calls' columns stand on its foot.
    void paint_column(Waits::const_iterator first, Waits::const_iterator end) {
        const Blocked& last = *(end - 1);
        const int64_t blocked_ns = last.total_ns - first->total_ns + first->blocked_ns;
        Rect rect = rect_of(first->from_ns, last.to_ns);
        rect.right = std::max(rect.right, rect.left + block_width_ + 1);
        const double period_ns =
            std::max(static_cast<double>(last.to_ns - first->from_ns), block_width_ / area_.pixels_per_unit());
        const auto share = static_cast<float>(std::min(1.0, static_cast<double>(blocked_ns) / period_ns));
        fill(Rect{rect}.cut_top(std::max(px(1), share * rect.height())), colour_of(*first, 0.6F));
        describe::drawn("blocked", "several", rect);
        if (is_under_pointer(rect))
            tooltip_ =
                fmt::format("Blocked in messages for {:.0f}% of this time\nZoom in to see each wait.", share * 100);
    }

    void paint_open(const Wait& wait) {
        const int64_t from_ns = wait.since_ns + clock_offset_ns(run_.analysis, id_);
        const int64_t to_ns = run_.last_seen_ns(id_);
        const Rect rect = rect_of(from_ns, to_ns);
        if (rect.right < rect.left) return;
        paint_box(
            rect, wait.function, [&] { return awaited_text(wait); }, mix(palette().canvas, palette().blocked, 0.4F),
            palette().blocked);
        ImGui::GetWindowDrawList()->AddTriangleFilled({rect.right, rect.top},
                                                      {rect.right + std::min(px(9), rect.height()), rect.centre().y},
                                                      {rect.right, rect.bottom}, palette().blocked);
        describe::drawn("open wait", wait.function, rect);
        if (!is_under_pointer(rect)) return;
        const Process& process = run_.verdict.trace.processes[id_];
        tooltip_ = fmt::format("Rank {} {} in {} for {}", process.rank,
                               process.ending.kind == EndKind::running ? "has been" : "ended after being",
                               wait.function, duration_text(to_ns - from_ns));
        if (const std::string path = path_of(run_.verdict.trace, wait.site, wait.stack).text(); !path.empty())
            tooltip_ += "\n" + path;
        for (size_t target = 0; target < std::min(wait.targets.size(), most_targets_told); ++target)
            tooltip_ += "\n" + capitalised(target_text(wait.targets[target]));
        if (wait.targets.size() > most_targets_told)
            tooltip_ += fmt::format("\nFor {} more", wait.targets.size() - most_targets_told);
    }

    // The line along its head tells it from a collective's waiting, for those who cannot tell the colours apart.
    template <typename Detail>
    void paint_box(const Rect& rect, const std::string& name, const Detail& detail, Colour body, Colour head) const {
        fill(rect, body);
        if (rect.width() < px(8)) return;
        fill(Rect{rect}.cut_top(px(2)), head);
        vertical_line(rect.left, rect, palette().canvas);
        Rect room = rect.within(area_.plot).inset(px(5), 0);
        // A finding's ring may be on its left edge.
        if (!run_.message_marks.empty()) room.cut_left(px(7));
        if (room.width() < px(24) || room.height() < px(12) || room.width() < text_width(name, Font::small)) return;
        Words words{"", name, detail()};
        if (text_width(words.detail, Font::small) > room.width()) words.detail.clear();
        paint_words(room, words, palette().text, palette().text, Font::small);
    }

    const Session& session_;
    const Run& run_;
    const LaneArea& area_;
    ProcessId id_;
    Rect track_, strip_;
    float block_width_;
    bool is_hovered_;
    std::string tooltip_;
};

}  // namespace

std::string awaited_text(const Wait& wait) {
    if (wait.targets.empty()) return {};
    const size_t more = wait.targets.size() - 1;
    return target_text(wait.targets.front()) + (more > 0 ? fmt::format(", and {} more", more) : "");
}

Rect track_of(const Rect& lane, bool nonblocking) {
    Rect track = lane.inset(0, px(lane.height() >= px(30) ? 4 : 2));
    const Rect spans = track.cut_bottom(px(5));
    track.cut_bottom(px(1));
    return nonblocking ? spans : track;
}

std::string paint_blocked_waits(const Session& session, const LaneArea& area, const LaneArea::Placed& placed,
                                float block_width) {
    return WaitPainter{session, area, placed, block_width}.paint();
}

}  // namespace lockstep::viewer
