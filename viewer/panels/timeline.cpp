// The lanes on wall time. Calls too short to tell apart merge into blocks, so the cost follows the pixels.
#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "model/text.hpp"
#include "viewer/panels/call_words.hpp"
#include "viewer/panels/device_layer.hpp"
#include "viewer/panels/endings.hpp"
#include "viewer/panels/message_layer.hpp"
#include "viewer/state/incident.hpp"

namespace lockstep::viewer {
namespace {

constexpr double narrowest_view_ns = 100;
constexpr double least_fault_view_ns = 10'000;
constexpr float most_blocks = 3000;     // in one frame; each costs about a microsecond of cache misses
constexpr CallIndex sampled_calls = 4;  // of a block
constexpr CallIndex look_back = 16;     // for calls that began left of the view

// With as many digits as tell ticks `step_ns` apart.
std::string tick_text(double time_ns, double step_ns, double largest_ns) {
    constexpr std::pair<double, std::string_view> units[] = {{1e9, "s"}, {1e6, "ms"}, {1e3, "µs"}, {0, "ns"}};
    const auto* unit = std::ranges::find_if(units, [&](const auto& each) { return largest_ns >= each.first; });
    const double size = std::max(1.0, unit->first);
    const int decimals = std::max(0, static_cast<int>(std::ceil(std::log10(size / step_ns) - 1e-9)));
    return fmt::format("{:.{}f} {}", time_ns / size, decimals, unit->second);
}

class TimelineView {
public:
    TimelineView(App& app, const Rect& area)
        : app_{app},
          session_{app.document()->session},
          run_{session_.run()},
          timing_{session_.timing()},
          axis_{session_.timeline.axis},
          area_{app, area, axis_},
          glossary_{run_.trace} {}

    void draw(Rect more_legend) {
        area_.lay_out(place_axis() != Reveal::none);
        block_width_ =
            std::max(px(3), std::ceil(static_cast<float>(area_.lanes.size()) * area_.plot.width() / most_blocks));
        Arrows arrows{session_, area_};
        {
            const Clip clip{{area_.plot.left, area_.ruler.top, area_.plot.right, area_.plot.bottom}};
            paint_ruler();
            paint_steps();
            for (const LaneArea::Placed& lane : area_.lanes) paint_lane(lane);
            paint_playhead();
            arrows.paint();
        }
        paint_minimap();
        paint_legend();
        fill(more_legend, palette().panel);
        if (has_device_times(session_)) paint_device_legend(more_legend);
        if (run_.message_count > 0) arrows.paint_legend(more_legend);
        if (!arrows.handle_pointer()) handle_pointer();
    }

private:
    [[nodiscard]] float x_of(int64_t time_ns) const { return area_.x_of(static_cast<double>(time_ns)); }

    Reveal place_axis() {
        Viewport& viewport = session_.timeline;
        // A few calls from long before the rest would squeeze those into a corner, so they count only when visited.
        const auto first = static_cast<double>(session_.playhead_ns < run_.first_ns ? run_.earliest_ns : run_.first_ns);
        const auto last = static_cast<double>(run_.last_ns);
        const bool first_time = !std::exchange(viewport.placed, true);
        const bool showed_all = first_time || axis_.shows_all();
        // The margin leaves room for how each rank ended.
        const double margin = std::min(0.3F, px(run_.running || !run_.part.is_last() ? 30 : 150) / area_.plot.size().x);
        const double widest = (last - first) / (1 - margin);
        axis_.set_limits(first, last + margin * (showed_all ? widest : std::min(widest, axis_.width())),
                         narrowest_view_ns, widest);
        if (showed_all) axis_.fit();
        // An interpreter may take far longer to exit than all its calls took.
        const double calls_ns = static_cast<double>(run_.last_call_ns) - first;
        if (first_time && !run_.running && calls_ns < (last - first) / 4) axis_.show(first, calls_ns * 1.1);
        const Reveal reveal = std::exchange(viewport.reveal, Reveal::none);
        const Selection& selection = session_.selection();
        if (session_.following) {
            axis_.reveal(last, axis_.highest());
        } else if (session_.playing) {
            const auto playhead = static_cast<double>(session_.playhead_ns);
            if (playhead < axis_.first() || playhead > axis_.last()) axis_.show(playhead, axis_.width());
        } else if (const std::optional<TimeSpan> span = first_time ? span_of_incident(session_) : std::nullopt) {
            zoom_to_incident(*span);
        } else if (selection.call && reveal != Reveal::none) {
            const auto enter = static_cast<double>(run_.enter_ns(selection.call));
            const auto end = static_cast<double>(run_.end_ns(selection.call));
            if (end < axis_.first() || enter > axis_.last()) axis_.centre(enter);
        } else if (reveal != Reveal::none) {
            zoom_to_messages_of(selection.finding);
        }
        return reveal;
    }

    // The room on the right is for the words on calls that never returned.
    void zoom_to_incident(TimeSpan span) {
        const double width = std::max(span.width(), least_fault_view_ns);
        if (3 * width < axis_.highest() - axis_.lowest()) {
            axis_.show(static_cast<double>(span.from_ns) - 0.03 * width, 1.75 * width);
        } else {
            axis_.fit();
        }
    }

    // They take microseconds, and the hang after them may take minutes.
    void zoom_to_messages_of(int32_t finding) {
        TimeSpan span{TimeSpan{}.to_ns, TimeSpan{}.from_ns};
        for (const MessageMark& mark : run_.message_marks) {
            if (mark.finding == finding)
                span = {std::min(span.from_ns, mark.lead_in_ns), std::max(span.to_ns, mark.message.moment_ns())};
        }
        if (span.to_ns < span.from_ns) return;
        if (run_.finding(finding)->kind == Kind::deadlock) span.to_ns = std::max(span.to_ns, last_stop_ns(session_));
        const double width = std::max(span.width(), least_fault_view_ns);
        axis_.show(static_cast<double>(span.to_ns) - 1.1 * width, 1.8 * width);
    }

    void paint_ruler() const {
        const double least_step = px(110) / area_.pixels_per_unit();
        double step = std::pow(10, std::floor(std::log10(least_step)));
        for (int turn = 0; step < least_step; ++turn) step *= turn == 1 ? 2.5 : 2;
        const auto origin = static_cast<double>(run_.start_ns);
        const Rect labels = Rect{area_.ruler}.cut_top(px(21));
        for (auto tick = static_cast<int64_t>((axis_.first() - origin) / step);; ++tick) {
            const double time = static_cast<double>(tick) * step;
            const float x = area_.x_of(origin + time);
            if (x > area_.plot.right) break;
            if (x < area_.plot.left) continue;
            vertical_line(x, {0, labels.top + px(4), 0, area_.plot.bottom}, faded(palette().text, 0.08F));
            const std::string text = tick_text(time, step, axis_.last() - origin);
            const Rect place = labels.between(x + px(5), area_.plot.right);
            if (text_width(text, Font::small) <= place.width()) paint_text(place, text, palette().dim, Font::small);
        }
    }

    void paint_steps() const {
        const Rect flags = Rect{area_.ruler}.cut_bottom(px(16));
        const ProcessId id = area_.lanes.front().lane.process;
        const Process& process = run_.trace.processes[id];
        if (!process.times_known) {
            paint_text(flags.inset(px(5), 0), "This source gives only the order of calls, not their times.",
                       palette().warning, Font::small);
            return;
        }
        if (timing_ != nullptr && timing_->statistics.device_times == DeviceTimes::none) {
            paint_text(flags.inset(px(5), 0),
                       "The trace has no GPU times. These are the times at which calls were queued.", palette().warning,
                       Font::small);
            return;
        }
        const int64_t offset_ns = run_.analysis.clocks[id].offset_ns;
        // A mark ends the step of the call before it, and is named after the one that begins there.
        const auto name_of = [&](const Step& step) {
            const auto ended = step.next_call > 0 ? run_.trace.step({id, step.next_call - 1}) : std::nullopt;
            const Step* const first_alike =
                &*std::ranges::lower_bound(process.steps, step.next_call, {}, &Step::next_call);
            if (ended) return fmt::format("step {}", *ended + 1 + (&step - first_alike));
            // Calls of older traces have no step, so their marks are counted, unless some calls are left out.
            const CallIndex call = std::min(step.next_call, std::max(1U, process.calls.size()) - 1);
            return process.number_of(call) == call ? fmt::format("step {}", &step - process.steps.data() + 1) : "step";
        };
        visit_thinned(
            process.steps, axis_.first(), axis_.last(), px(70) / area_.pixels_per_unit(),
            [&](const Step& step) { return static_cast<double>(step.time_ns + offset_ns); },
            [&](const Step& step) {
                const float x = x_of(step.time_ns + offset_ns);
                vertical_line(x, {0, flags.top + px(2), 0, area_.plot.bottom}, faded(palette().good, 0.3F));
                paint_text(flags.between(x + px(4), x + px(68)), name_of(step), palette().good, Font::small);
            });
    }

    [[nodiscard]] Rect rect_of(const Rect& lane, CallRef call) const {
        const float left = x_of(run_.enter_ns(call));
        return track_of(lane, run_.trace.fingerprint(call).form != Form::blocking)
            .between(left, std::max(left + px(2), x_of(run_.end_ns(call))));
    }

    [[nodiscard]] int64_t waited_until_ns(CallRef call) const {
        return timing_ != nullptr ? timing_->waited_until_ns(run_, call) : run_.enter_ns(call);
    }

    [[nodiscard]] Colour shade(Colour colour, CallRef call) const {
        return session_.sheet().sieve.passes(run_.trace.context(call)) ? colour : mix(palette().canvas, colour, 0.15F);
    }

    void paint_lane(const LaneArea::Placed& placed) {
        const ProcessId id = placed.lane.process;
        wait_tooltip_ += paint_blocked_waits(session_, area_, placed, block_width_);
        if (has_device_times(session_)) {
            if (const CallRef call = paint_device_queue(run_, area_, placed, block_width_)) hovered_in_queue_ = call;
        }
        const CallIndex size = run_.trace.processes[id].calls.size();
        const CallIndex in_view = hint_ = run_.calls_entered(id, static_cast<int64_t>(axis_.first()) - 1, hint_);
        for (CallIndex call = in_view - std::min(in_view, look_back); call < in_view; ++call)
            paint_call(placed, {id, call});
        CallIndex stride = 1;
        for (CallIndex call = in_view; call < size;) {
            const float left = x_of(run_.enter_ns({id, call}));
            if (left > area_.plot.right) break;
            const auto block_end_ns = static_cast<int64_t>(area_.position_at(left + block_width_));
            const CallIndex next = std::max(call + 1, run_.calls_entered(id, block_end_ns, call + stride));
            // The last call of a block may be a long one.
            const bool merged = next - call > 1;
            if (merged) paint_block(placed, {id, call}, next - 1, left);
            if (!merged || x_of(run_.end_ns({id, next - 1})) > left + 2 * block_width_)
                paint_call(placed, {id, next - 1});
            stride = next - call;
            call = next;
        }
        for (size_t span = 0; timing_ != nullptr && span < timing_->long_spans[id].size(); ++span) {
            paint_call(placed, {id, timing_->long_spans[id][span]});
        }
        paint_omissions(placed);
        paint_marks(placed);
        if (run_.part.is_last()) paint_lane_end(session_, area_, placed);
    }

    void paint_omissions(const LaneArea::Placed& placed) const {
        const ProcessId id = placed.lane.process;
        for (const Omission& omission : run_.omissions[id]) {
            const CallRef before{id, omission.next_call - 1};
            const Rect rect = track_of(placed.rect, false)
                                  .between(x_of(run_.exit_ns(before).value_or(run_.enter_ns(before))),
                                           x_of(run_.enter_ns({id, omission.next_call})));
            if (rect.width() >= px(3)) area_.paint_omission(rect, omission);
        }
    }

    // Many calls as one column: how much of the time went to waiting and to transfer, judged by the first few.
    void paint_block(const LaneArea::Placed& placed, CallRef first, CallIndex end, float left) const {
        end = std::min(end, first.index + sampled_calls);
        int64_t waiting_ns = 0;
        int64_t busy_ns = 0;
        for (CallRef call = first; call.index < end; ++call.index) {
            const CallContext& context = run_.trace.context(call);
            if (context.nesting == Nesting::part || run_.trace.fingerprints[context.fingerprint].form != Form::blocking)
                continue;
            waiting_ns += waited_until_ns(call) - run_.enter_ns(call);
            busy_ns += run_.end_ns(call) - run_.enter_ns(call);
        }
        const int64_t period_ns =
            std::max({int64_t{1}, busy_ns, run_.enter_ns({first.process, end}) - run_.enter_ns(first)});
        Rect block = track_of(placed.rect, false).between(left, left + block_width_ + 1);
        const float pixels_per_ns = block.height() / static_cast<float>(period_ns);
        fill(block.cut_bottom(static_cast<float>(waiting_ns) * pixels_per_ns),
             shade(mix(palette().canvas, palette().waiting, 0.6F), first));
        fill(block.cut_bottom(std::max(px(1), static_cast<float>(busy_ns - waiting_ns) * pixels_per_ns)),
             shade(mix(palette().canvas, palette().transfer, 0.7F), first));
    }

    void paint_call(const LaneArea::Placed& placed, CallRef call) {
        const CallContext& context = run_.trace.context(call);
        if (context.nesting == Nesting::part) return;
        const Rect whole = rect_of(placed.rect, call);
        if (whole.right < area_.plot.left || whole.left > area_.plot.right) return;
        const Rect rect = whole.within(area_.plot.inset(-px(8), 0));
        const Fingerprint& arguments = run_.trace.fingerprints[context.fingerprint];
        const bool queued = is_still_queued(run_, call);
        const float waited_x = queued ? rect.left : std::clamp(x_of(waited_until_ns(call)), rect.left, rect.right);
        const Rect waiting = rect.between(rect.left, waited_x);
        fill(waiting, shade(mix(palette().canvas, palette().waiting, waiting.width() < px(8) ? 0.6F : 0.38F), call));
        queued ? paint_as_queued(rect)
               : fill(rect.between(waited_x, rect.right), shade(mix(palette().canvas, palette().transfer, 0.7F), call));
        // Waiting also has a line along its foot, for those who cannot tell the colours apart.
        if (waiting.width() >= px(8)) fill(Rect{waiting}.cut_bottom(px(3)), shade(palette().waiting, call));

        const Process& process = run_.trace.processes[call.process];
        const bool open = process.exits_known && !process.calls.finished(call.index);
        if (describe::enabled()) {
            describe::drawn(queued                             ? "unstarted"
                            : open                             ? "open"
                            : arguments.form == Form::blocking ? "call"
                                                               : "span",
                            operation_name(arguments), rect);
            describe::drawn("waiting", "", waiting);
        }
        if (open) {
            const float tip = whole.right + std::min(px(9), rect.height());
            ImGui::GetWindowDrawList()->AddTriangleFilled({whole.right, rect.top}, {tip, rect.centre().y},
                                                          {whole.right, rect.bottom},
                                                          queued ? palette().dim : palette().waiting);
        }
        if (rect.width() >= px(6)) vertical_line(rect.left, rect, palette().canvas);
        const Rect room = rect.within(area_.plot).inset(px(5), 0);
        if (room.width() >= px(24) && room.height() >= px(12)) paint_label(room, call);
    }

    [[nodiscard]] std::string outcome_text(CallRef call) const {
        if (is_still_queued(run_, call)) return "queued";
        const Process& process = run_.trace.processes[call.process];
        if (!process.exits_known || !process.times_known) return {};
        std::string time = duration_text(run_.end_ns(call) - run_.enter_ns(call));
        if (process.calls.finished(call.index)) {
            const CallDetail* const detail = run_.trace.detail(call);
            return detail != nullptr && detail->error ? "failed after " + time : time;
        }
        time += process.ending.kind == EndKind::running ? " so far" : ", never finished";
        const CallIndex behind = process.calls.size() - 1 - call.index;
        const bool holds_up_queue = behind > 0 && is_still_queued(run_, {call.process, call.index + 1});
        return holds_up_queue ? time + "; " + grouped(behind) + " more queued" : time;
    }

    // Words that do not fit are left out, since a box's width is no fault of theirs.
    void paint_label(const Rect& room, CallRef call) {
        const auto fits = [&](const std::string& text) { return text_width(text, Font::small) <= room.width(); };
        Words words = glossary_.of(call);
        if (!fits(words.caption)) words.caption.clear();
        if (!fits(words.operation)) words.operation = std::exchange(words.caption, "");
        if (words.operation.empty()) return;
        if (run_.trace.context(call).comm != no_id) {
            const std::string numbered = words.operation + " #" + std::to_string(run_.trace.seq(call));
            if (fits(numbered)) words.operation = numbered;
        }
        words.detail = outcome_text(call);
        if (!fits(words.detail)) words.detail.clear();
        if (!words.caption.empty() && !words.detail.empty()) words.detail.insert(0, "· ");
        const Colour ink = shade(palette().text, call);
        paint_words(room, words, ink, ink, Font::small);
    }

    void paint_marks(const LaneArea::Placed& placed) const {
        const auto paint = [&](const Mark& mark) {
            const Colour colour = colour_of(run_, mark);
            Rect rect = rect_of(placed.rect, mark.call).within(area_.plot.inset(-px(8), 0));
            if (rect.right < rect.left) return;
            rect.right = std::max(rect.right, rect.left + px(4));
            if (mark.kind == MarkKind::missing) {
                rect = track_of(placed.rect, false).between(rect.left, rect.left + px(10));
                hatch(rect, colour);
            }
            outline(rect.inset(-px(1), -px(1)), colour, px(2));
            describe::drawn(mark.kind == MarkKind::missing ? "missing" : "fault", "", rect);
        };
        const std::vector<Mark>& marks = placed.row.marks;
        const auto time_of = [&](const Mark& mark) { return static_cast<double>(run_.enter_ns(mark.call)); };
        const auto in_view =
            std::ranges::partition_point(marks, [&](const Mark& mark) { return time_of(mark) < axis_.first(); });
        if (in_view != marks.begin()) paint(*std::prev(in_view));
        visit_thinned(marks, axis_.first(), axis_.last(), 3 * block_width_ / area_.pixels_per_unit(), time_of, paint);

        const Selection& selection = session_.selection();
        if (selection.call && selection.process == selection.call.process &&
            session_.lanes().lane_of[selection.process] == session_.lanes().lane_of[placed.lane.process]) {
            const Cell* own = selection.column == no_id ? nullptr : placed.row.cell_at(selection.column);
            const Rect rect =
                rect_of(placed.rect, own != nullptr ? CallRef{placed.lane.process, own->call} : selection.call);
            outline(rect.inset(-px(3), -px(3)), palette().text, px(1), px(2));
        }
    }

    void paint_playhead() const {
        if (session_.following || session_.playhead_ns == run_.first_ns) return;
        const float x = x_of(session_.playhead_ns);
        vertical_line(x, area_.plot, faded(palette().accent, 0.8F));
        paint_icon({x, area_.plot.top + px(2)}, Icon::open, palette().accent, 9);
    }

    // None if it is in another part, or about the whole run.
    [[nodiscard]] std::optional<int64_t> time_of(const Finding& finding) const {
        if (finding.call) return run_.enter_ns(finding.call);
        const ShownMessage* const message = leading_message(finding);
        if (message == nullptr || !run_.shows(*message)) return std::nullopt;
        return message->enter_ns + run_.analysis.clocks[message->process].offset_ns;
    }

    void paint_minimap() const {
        fill(area_.minimap, palette().panel);
        const auto first = static_cast<double>(run_.first_ns);
        const double slice_ns = static_cast<double>(run_.last_ns - run_.first_ns) / HeatMap::slices;
        const HeatMap* const map = session_.heat_map();
        for (uint32_t slice = 0; map != nullptr && slice < HeatMap::slices; ++slice) {
            float share = 0;
            for (uint32_t band = 0; band < map->bands; ++band)
                share += map->at(band, slice) / static_cast<float>(map->bands);
            Rect bar = area_.minimap.between(area_.minimap_x_of(first + slice * slice_ns),
                                             area_.minimap_x_of(first + (slice + 1) * slice_ns));
            fill(bar.cut_bottom(bar.height() * share), mix(palette().canvas, palette().waiting, 0.6F));
        }
        area_.frame_minimap();
        const std::vector<Finding>& findings = run_.analysis.findings;
        for (size_t index = std::min<size_t>(findings.size(), 200); index-- > 0;) {
            const Finding& finding = findings[index];
            const std::optional<int64_t> time_ns = time_of(finding);
            if (!time_ns || finding.follows != 0 || finding.severity == Severity::note) continue;
            vertical_line(area_.minimap_x_of(static_cast<double>(*time_ns)), area_.minimap.inset(0, -px(3)),
                          colour_of(finding.severity), 3);
        }
    }

    void paint_legend() const {
        Rect row = area_.legend;
        row.cut_left(px(12));
        for (const auto& [name, colour] : {std::pair{"waiting", palette().waiting}, {"transfer", palette().transfer}}) {
            fill(row.cut_left(px(10)).middle(px(10)), colour, px(2));
            row.cut_left(px(4));
            paint_next(row, name, palette().dim, Font::small, 10);
        }
    }

    // The call under the pointer, else the nearest within a few pixels.
    [[nodiscard]] CallRef call_near(const LaneArea::Placed& placed, ImVec2 point) const {
        const ProcessId id = placed.lane.process;
        CallRef nearest;
        float least = px(5);
        const auto consider = [&](CallIndex index) {
            if (run_.trace.context({id, index}).nesting == Nesting::part) return;
            const Rect rect = rect_of(placed.rect, {id, index});
            const bool beside_track = point.y < rect.top - px(1) || point.y > rect.bottom + px(1);
            const float distance =
                std::max({0.0F, rect.left - point.x, point.x - rect.right}) + (beside_track ? px(2) : 0);
            if (distance >= least) return;
            least = distance;
            nearest = {id, index};
        };
        for (const Mark& mark : std::span{placed.row.marks}.first(std::min<size_t>(placed.row.marks.size(), 64))) {
            if (mark.call.process == id) consider(mark.call.index);
        }
        const CallIndex entered = run_.calls_entered(id, static_cast<int64_t>(area_.position_at(point.x)));
        const CallIndex end = std::min(entered + 1, run_.trace.processes[id].calls.size());
        for (CallIndex index = end; index-- > entered - std::min(entered, look_back);) consider(index);
        for (size_t span = 0; timing_ != nullptr && span < timing_->long_spans[id].size(); ++span) {
            consider(timing_->long_spans[id][span]);
        }
        return nearest;
    }

    void handle_pointer() {
        const ImVec2 point = ImGui::GetMousePos();
        const CallRef call =
            hovered_in_queue_ || area_.hovered == nullptr ? hovered_in_queue_ : call_near(*area_.hovered, point);
        if (!call || (!wait_tooltip_.empty() && !rect_of(area_.hovered->rect, call).contains(point))) {
            tooltip(wait_tooltip_);
            if (area_.clicked) session_.seek(static_cast<int64_t>(area_.position_at(point.x)));
            return;
        }
        const uint32_t column = area_.hovered->row.column_of(call.index);
        tooltip(call_tooltip(session_, area_.hovered->lane, call, area_.hovered->row.mark_at(column)));
        if (!area_.clicked) return;
        column != no_id ? session_.select_cell(call.process, column, app_.shift_held)
                        : session_.select_call(call, Reveal::scroll);
    }

    App& app_;
    Session& session_;
    const Run& run_;
    const Timing* timing_;
    Axis& axis_;
    LaneArea area_;
    Glossary glossary_;
    float block_width_ = 1;
    CallIndex hint_ = 0;
    std::string wait_tooltip_;
    CallRef hovered_in_queue_;
};

}  // namespace

void draw_timeline(App& app, Rect area) {
    const Session& session = app.document()->session;
    if (paint_why_empty(session, area)) return;
    const Rect more_legend = area.cut_bottom(session.run().message_count > 0 || has_device_times(session) ? px(18) : 0);
    TimelineView{app, area}.draw(more_legend);
}

}  // namespace lockstep::viewer
