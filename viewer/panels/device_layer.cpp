// The Timeline's strip for the time that calls spent in a GPU's queue, between the host's call and their start.
#include "viewer/panels/device_layer.hpp"

#include "analysis/device_queue.hpp"
#include "model/text.hpp"
#include "viewer/panels/message_layer.hpp"

namespace lockstep::viewer {
namespace {

int64_t queued_at_ns(const Run& run, CallRef call) {
    return run.trace.enter_ns(call) + run.analysis.clocks[call.process].offset_ns;
}

Colour queue_colour() { return palette().dim; }

}  // namespace

bool has_device_times(const Session& session) {
    const Timing* const timing = session.timing();
    return timing != nullptr && timing->statistics.device_times >= DeviceTimes::some;
}

bool is_still_queued(const Run& run, CallRef call) {
    return run.trace.followed(call) && !has_started(run.trace, call) && !run.exit_ns(call);
}

std::string queue_text(const Run& run, CallRef call) {
    if (is_still_queued(run, call))
        return "Queued for " + duration_text(run.end_ns(call) - queued_at_ns(run, call)) + "; no start was reported";
    if (!has_started(run.trace, call)) return {};
    return "Queued for " + duration_text(std::max<int64_t>(0, run.enter_ns(call) - queued_at_ns(run, call))) +
           " before the GPU started it";
}

void paint_as_queued(const Rect& rect) {
    fill(rect, mix(palette().canvas, queue_colour(), 0.2F));
    outline(rect, queue_colour(), px(1));
}

// At each moment the strip stands for the call that is next to start, so its cost follows the pixels.
CallRef paint_device_queue(const Run& run, const LaneArea& area, const LaneArea::Placed& placed, float block_width) {
    const ProcessId id = placed.lane.process;
    const Rect strip = track_of(placed.rect, true);
    CallRef hovered;
    CallIndex next = 0;
    for (float x = area.plot.left; x < area.plot.right;) {
        next = run.calls_entered(id, static_cast<int64_t>(area.position_at(x)), next);
        if (next == run.trace.processes[id].calls.size()) break;
        const CallRef call{id, next};
        const Rect rect = strip.between(std::max(x, area.x_of(static_cast<double>(queued_at_ns(run, call)))),
                                        std::min(area.plot.right, area.x_of(static_cast<double>(run.enter_ns(call)))));
        x = std::max(x + block_width, rect.right + 1);
        if (rect.empty()) continue;
        fill(rect, mix(palette().canvas, queue_colour(), 0.75F));
        describe::drawn("queued", operation_name(run.trace.fingerprint(call)), rect);
        if (area.hovered == &placed && rect.inset(0, -px(1)).contains(ImGui::GetMousePos())) hovered = call;
    }
    return hovered;
}

void paint_device_legend(Rect& row) {
    row.cut_left(px(12));
    fill(row.cut_left(px(14)).middle(px(5)), queue_colour());
    row.cut_left(px(4));
    paint_next(row, "queued on the GPU", palette().dim, Font::small, 0);
}

}  // namespace lockstep::viewer
