#include "viewer/panels/column_ruler.hpp"

#include <cmath>
#include <utility>

#include "viewer/state/loop_layout.hpp"

namespace lockstep::viewer {
namespace {

constexpr float narrowest_label = 100;
constexpr float narrowest_comm = 80;
constexpr float narrowest_band = 96;

uint32_t end_in_view(const Session& session) {
    return static_cast<uint32_t>(std::min<double>(std::ceil(session.aligned.axis.last()), session.loops().size()));
}

// The number that the report has for it.
int64_t seq_of(const Run& run, const Column& column) {
    const Finding* const finding = run.finding(column.finding);
    const bool is_its_call = finding != nullptr && finding->comm == run.trace.context(column.call).comm &&
                             finding->column == run.comm_column_of(column.call) && finding->seq != no_seq;
    return is_its_call ? finding->seq : run.trace.seq(column.call);
}

std::string column_tooltip(const Run& run, const Column& column, int64_t number) {
    const CommId id = run.trace.context(column.call).comm;
    std::string text = "Column " + grouped(number) + "\n";
    if (id == no_id) return text + "A call on no communicator";
    const Comm& comm = run.trace.comms[id];
    text += "#" + std::to_string(seq_of(run, column)) + " on " + comm.title() + ", of " + quantity(comm.size(), "rank");
    if (comm.site != no_id) text += "\nMade at " + run.trace.sites[comm.site].description();
    if (column.comms > 1)
        text += "\nOther ranks have calls on " + quantity(column.comms - 1, "more communicator") + " here.";
    return text;
}

// The call's number goes up into `spare` where it would cut the name short.
void paint_comm(const Run& run, const Column& column, Rect row, const Rect& spare, Colour colour) {
    const CommId comm = run.trace.context(column.call).comm;
    if (comm == no_id) return paint_next(row, "no communicator", colour, Font::small);
    std::string seq = " #" + std::to_string(seq_of(run, column));
    std::string name = short_comm_name(run.trace, comm);
    describe::drawn("comm", name, row);
    if (column.comms > 1) name += " +" + grouped(column.comms - 1);
    if (text_width(name + seq, Font::small) > row.width() && text_width(seq, Font::small) <= spare.width())
        paint_text(spare, std::exchange(seq, "").substr(1), colour, Font::small, Align::right);
    const std::string head{name.starts_with(made_at) ? made_at : ""};
    const float room = row.width() - text_width(head + seq, Font::small);
    name.erase(0, head.size());
    // The end of a file's name would say less than none.
    if (const size_t colon = name.rfind(':');
        !head.empty() && colon != name.npos && text_width(name, Font::small) > room)
        name.replace(0, colon + 1, "line ");
    paint_text(row, head + keep_tail(name, room, Font::small) + seq, colour, Font::small);
}

void paint_label(const Session& session, uint32_t position, const Rect& place, bool stands_for_one) {
    const Run& run = session.run();
    const Landmarks& landmarks = *session.sheet().landmarks;
    const uint32_t index = session.loops().column_at(position);
    const Column& column = session.sheet().columns[index];
    const Loop* const block = stands_for_one ? session.loops().block_at(position) : nullptr;
    const Finding* const finding = stands_for_one ? run.finding(column.finding) : nullptr;
    std::string number = grouped(landmarks.number_of(index));
    if (block != nullptr) number += " to " + grouped(landmarks.number_of(block->end - 1));
    if (block == nullptr && text_width(number) > place.width()) return;
    describe::drawn("number", number, place);

    Rect label = place;
    const Colour colour = finding != nullptr ? colour_of(finding->severity) : palette().dim;
    if (block != nullptr && text_width(number) > label.width()) {
        const size_t space = number.find(' ');
        paint_text(label.cut_bottom(px(15)), number.substr(space + 1), palette().faint, Font::small);
        number.resize(space);
    } else if (const Rect below = label.cut_bottom(px(15)); block == nullptr && below.width() >= px(narrowest_comm)) {
        paint_comm(run, column, below, label.between(label.left + text_width(number, Font::bold), label.right),
                   finding != nullptr ? colour : palette().faint);
    }
    paint_text(label, number, colour, finding != nullptr ? Font::bold : Font::body);
    if (block == nullptr && ImGui::IsWindowHovered() && place.contains(ImGui::GetMousePos()))
        tooltip(column_tooltip(run, column, landmarks.number_of(index)));
}

}  // namespace

void paint_column_ruler(const Session& session, const LaneArea& area) {
    uint32_t stride = 1;
    for (int turn = 0; stride * area.pixels_per_unit() < px(narrowest_label); ++turn) {
        stride = turn % 3 == 1 ? stride / 2 * 5 : stride * 2;
    }
    const auto first = static_cast<uint32_t>(session.aligned.axis.first());
    for (uint32_t position = first / stride * stride; position < end_in_view(session); position += stride) {
        Rect label = area.ruler.between(area.x_of(position), area.x_of(position + stride)).inset(0, px(2));
        vertical_line(label.left, area.ruler.inset(0, px(6)), palette().border);
        label = label.between(label.left + px(stride > 1 ? 4 : 8), label.right - px(6));
        if (label.left < area.plot.left && label.right - area.plot.left > px(48) && stride == 1)
            label.left = area.plot.left + px(4);
        if (stride > 1) label.right = std::min({label.right, area.plot.right, area.x_of(session.loops().size())});
        if (label.left >= area.plot.left) paint_label(session, position, label, stride == 1);
    }
}

void paint_ruler_key(const LaneArea& area) {
    paint_text(area.corner.inset(px(8), px(2)).cut_bottom(px(15)), "communicator, its #", palette().faint, Font::small,
               Align::right);
}

// Steps that are too narrow for their names, as in a folded loop, share a band.
void paint_step_bands(const Session& session, const LaneArea& area, const Rect& band) {
    const Landmarks& landmarks = *session.sheet().landmarks;
    const LoopLayout& layout = session.loops();
    const auto least = static_cast<uint32_t>(std::ceil(px(narrowest_band) / area.pixels_per_unit()));
    const auto first = static_cast<uint32_t>(session.aligned.axis.first());
    for (uint32_t from = first, to = 0; from < end_in_view(session); from = to) {
        to = std::min(from + least, layout.size());
        const std::optional<int64_t> step = landmarks.step_at(layout.column_at(from));
        const std::optional<int64_t> last = landmarks.step_at(layout.column_at(to) - 1);
        if (step == last) {
            const auto next =
                std::ranges::lower_bound(landmarks.steps, layout.column_at(to), {}, &Landmarks::StepStart::column);
            to = next == landmarks.steps.end() ? layout.size() : layout.position_of(next->column);
        }
        if (!step && !last) continue;
        const int64_t lowest = step.value_or(last.value_or(0));
        const std::string name = last.value_or(lowest) == lowest
                                     ? step_text(lowest)
                                     : "steps " + std::to_string(lowest) + "-" + std::to_string(last.value_or(0));
        const Rect rect = band.between(area.x_of(from) + px(2), area.x_of(to) - px(2)).within(band);
        describe::drawn("step", name, rect);
        fill(rect, mix(palette().canvas, palette().good, lowest % 2 == 0 ? 0.22F : 0.12F), px(3));
        paint_text(rect.inset(px(6), 0), name, palette().good, Font::small);
    }
}

}  // namespace lockstep::viewer
