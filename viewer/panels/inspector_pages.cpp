// The Inspector's right side: the selected rank's source line, stack, count matrix, values and times.
#include <fmt/core.h>

#include "analysis/device_queue.hpp"
#include "analysis/wording/places.hpp"
#include "model/text.hpp"
#include "viewer/panels/source_text.hpp"
#include "viewer/panels/value_table.hpp"
#include "viewer/state/call_values.hpp"

namespace lockstep::viewer {
namespace {

constexpr float least_pages_share = 0.42F;

InspectorPage shown_page(const Document& document) {
    for (const InspectorPage page : {document.inspector_page, InspectorPage::source}) {
        if (document.inspection.offers(page)) return page;
    }
    return InspectorPage::call;
}

void draw_source_page(Document& document, Rect caption, Rect area) {
    Inspection& inspection = document.inspection;
    if (inspection.comparison().of_messages) return draw_source_lines(document, inspection.comparison().sources, area);
    std::vector<const Site*> frames;
    for (const SiteId frame : inspection.stack()) frames.push_back(&document.session.run().trace.sites[frame]);
    if (frames.size() > 1) {
        if (const auto clicked = draw_trail(frames, inspection.frame, area.cut_top(px(22)).inset(px(6), 0))) {
            inspection.frame = *clicked;
            inspection.scroll_source = true;
        }
    }
    const Site& site = *frames[inspection.frame];
    paint_text(caption, frames.size() > 1 ? site.location() : site.description(), palette().dim, Font::small);
    const Finding* finding = document.session.selected_finding();
    draw_source(document, site, area, finding != nullptr ? colour_of(finding->severity) : palette().accent,
                inspection.begin_scroll());
}

void draw_stack(Document& document, const Rect& area) {
    Inspection& inspection = document.inspection;
    const Trace& trace = document.session.run().trace;
    const Region region{"stack", area};
    for (size_t frame = 0; frame < inspection.stack().size(); ++frame) {
        const Site& site = trace.sites[inspection.stack()[frame]];
        const ListRow row = list_row(static_cast<int>(frame), px(18), frame == inspection.frame);
        paint_frame_row(site, row);
        if (!row.clicked) continue;
        inspection.frame = frame;
        inspection.scroll_source = true;
        document.inspector_page = InspectorPage::source;
    }
}

void draw_matrix(const Matrix& matrix, const Rect& area) {
    const auto amount = [](const std::optional<int64_t>& elements) {
        return elements ? std::to_string(*elements) : "?";
    };
    const auto text_of = [&](const Matrix::Entry& entry) {
        if (entry.disputed) return amount(entry.sent) + " / " + amount(entry.expected);
        return entry.sent || entry.expected ? amount(entry.sent ? entry.sent : entry.expected) : "";
    };
    float width = text_width(std::to_string(matrix.ranks.back()), Font::small);
    int64_t largest = 1;
    for (const Matrix::Entry& entry : matrix.entries) {
        width = std::max(width, text_width(text_of(entry), Font::small));
        largest = std::max(largest, entry.sent.value_or(0));
    }
    const size_t size = matrix.ranks.size();
    const ImVec2 cell{std::max(px(40), width + px(10)), px(22)};
    const Region region{"matrix", area, ImGuiWindowFlags_HorizontalScrollbar};
    const std::string some =
        std::cmp_less(size, matrix.comm_size) ? fmt::format(" ({} of {} ranks)", size, matrix.comm_size) : "";
    write("Elements from each row's rank to each column's" + some, palette().dim, Font::small);
    const ImVec2 origin = ImGui::GetCursorScreenPos();
    ImGui::Dummy({cell.x * static_cast<float>(size + 1), cell.y * static_cast<float>(size + 1)});
    const auto place = [&](size_t row, size_t column) {
        return Rect::at({origin.x + cell.x * static_cast<float>(column), origin.y + cell.y * static_cast<float>(row)},
                        cell)
            .inset(px(1), px(1));
    };
    for (size_t from = 0; from < size; ++from) {
        for (const Rect& head : {place(0, from + 1), place(from + 1, 0)}) {
            paint_text(head, std::to_string(matrix.ranks[from]), palette().faint, Font::small, Align::centre);
        }
        for (size_t to = 0; to < size; ++to) {
            const Matrix::Entry& entry = matrix.at(from, to);
            const Rect rect = place(from + 1, to + 1);
            const float share = static_cast<float>(entry.sent.value_or(0)) / static_cast<float>(largest);
            fill(rect, entry.disputed ? palette().error : mix(palette().raised, palette().transfer, share * 0.6F));
            paint_text(rect, text_of(entry), entry.disputed ? palette().on_strong : palette().text, Font::small,
                       Align::centre);
            if (entry.disputed)
                describe::drawn("disputed", fmt::format("{} > {}", matrix.ranks[from], matrix.ranks[to]), rect);
            if (!ImGui::IsWindowHovered() || !rect.contains(ImGui::GetMousePos()) || text_of(entry).empty()) continue;
            tooltip(fmt::format("Rank {} sends {}; rank {} expects {}.", matrix.ranks[from], amount(entry.sent),
                                matrix.ranks[to], amount(entry.expected)));
        }
    }
}

void draw_sides(const Session& session, CallValues& values, Rect& controls) {
    for (const auto& [side, name] : {std::pair{DataRole::input, "Input"}, {DataRole::result, "Result"}}) {
        const bool recorded = data_key(session.run().trace, session.selection().call, side) != 0;
        if (button_left(controls, name, side == values.side() ? Look::chosen : recorded ? Look::quiet : Look::disabled))
            values.chosen_side = side;
    }
}

void draw_values(App& app, Rect controls, Rect area) {
    const Session& session = app.document()->session;
    CallValues& values = *app.document()->values;
    if (const Comparison& comparison = app.document()->inspection.comparison(); comparison.of_messages) {
        values.update(session, comparison.with_data);
    } else {
        values.update(session);
        draw_sides(session, values, controls);
    }
    if (values.reading()) return paint_notice(area, "Reading…", "");
    if (!values.error().empty()) return paint_notice(area, "Cannot read the data", capitalised(values.error()));
    ValueView* const view = values.view();
    if (view == nullptr)
        return paint_notice(area, "No data to show", "The buffer is empty, or was stripped or dropped to save room.");
    const size_t shown = draw_value_table(*view, area, app.shift_held);
    if (shown < values.ranks_with_data()) {
        const Rect start = controls;
        paint_next(controls,
                   fmt::format("{} of {} ranks", shown, grouped(static_cast<int64_t>(values.ranks_with_data()))),
                   palette().dim, Font::small);
        if (touch("some ranks", start.between(start.left, controls.left)).hovered)
            tooltip(
                fmt::format("Select a rank to see its own. {} are searched and compared.", view->grid.arrays.size()));
    }
    draw_value_controls(*view, controls);
}

void draw_call(const Session& session, const Rect& area) {
    const Run& run = session.run();
    const CallRef call = session.selection().call;
    const Process& process = run.trace.processes[call.process];
    const Region region{"call", area};
    const auto fact = [](std::string_view name, const std::string& value) {
        if (value.empty()) return;
        paint_text(Rect::at(ImGui::GetCursorScreenPos(), {px(80), face(Font::body).size}), name, palette().dim);
        ImGui::Indent(px(84));
        write(value, palette().text);
        ImGui::Unindent(px(84));
    };
    fact("rank", fmt::format("{}, thread {}", process.rank, run.trace.context(call).thread));
    fact("process", process.host.empty() ? "" : fmt::format("{} on {}", process.pid, process.host));
    if (process.times_known) {
        const bool followed = run.trace.followed(call);
        const int64_t queued_ns = run.trace.enter_ns(call) + run.analysis.clocks[call.process].offset_ns;
        const auto when = [&](int64_t time_ns) { return duration_text(time_ns - run.start_ns) + " into the run"; };
        fact(run.trace.fingerprint(call).only_enqueued ? "queued" : "entered", when(queued_ns));
        if (followed) fact("started", has_started(run.trace, call) ? when(run.enter_ns(call)) : "not reported");
        if (run.exit_ns(call)) {
            fact("took", run.trace.shows_completion(call) ? duration_text(run.end_ns(call) - run.enter_ns(call))
                                                          : "unknown; the trace has no GPU times");
        }
        if (session.timing() != nullptr) {
            fact("waited", duration_text(session.timing()->waited_until_ns(run, call) - run.enter_ns(call)));
        }
    }
    const Fingerprint& arguments = run.trace.fingerprint(call);
    const std::optional<int64_t> bytes = arguments.primary() != nullptr ? arguments.primary()->bytes() : std::nullopt;
    if (bytes) fact("data", bytes_text(*bytes));
    fact("repair", arguments.repair);
    if (const CallDetail* detail = run.trace.detail(call); detail != nullptr && detail->payload) {
        for (const auto& [name, sums] :
             {std::pair{"sent hash", &detail->payload->sent}, {"result hash", &detail->payload->received}}) {
            std::string text;
            for (size_t block = 0; block < std::min<size_t>(sums->size(), 8); ++block)
                text += fmt::format("{:016x} ", (*sums)[block]);
            fact(name, text);
        }
    }
    const CallIndex parts_end = std::min(process.calls.size(), call.index + 64);
    for (CallIndex part = call.index + 1; part < parts_end && run.trace.parent({call.process, part}) == call; ++part) {
        const CallRef each{call.process, part};
        fact("part", call_name(run.trace, each) + "  " + arguments_text(run.trace.fingerprint(each)));
    }
    const Standing& standing = run.standing(call.process);
    fact("the rank",
         standing.fate == Fate::unknown ? fate_and_place(process, standing) : run.whereabouts(call.process));
    fact("library", process.library);
}

}  // namespace

Rect cut_inspector_pages(App& app, Rect& area, float arguments_width) {
    const Document& document = *app.document();
    // The values have the ranks side by side themselves.
    if (document.enlarged || shown_page(document) == InspectorPage::values) return area.cut_right(area.width());
    const float width = std::max(1.0F, area.width());
    float& chosen = app.settings.pages_share;
    const float share = chosen > 0 ? chosen : std::max(least_pages_share, 1 - arguments_width / width);
    const Rect pages = area.cut_right(std::clamp(share, 0.15F, 0.8F) * width);
    if (const float moved = divider("source", area.cut_right(px(5))); moved != 0)
        chosen = std::clamp((pages.width() - moved) / width, 0.15F, 0.8F);
    return pages;
}

void draw_inspector_pages(App& app, Rect area) {
    Document& document = *app.document();
    const Inspection& inspection = document.inspection;
    const InspectorPage shown = shown_page(document);

    if (inspection.comparison().of_messages && !inspection.offers(InspectorPage::values))
        return draw_source_page(document, {}, area);

    // The buttons keep to the right, where they stay put as the pages change their width.
    Rect bar = area.cut_top(px(30)).inset(px(6), 0);
    constexpr std::string_view names[] = {"Source", "Matrix", "Values", "Stack", "Call"};
    for (size_t index = std::size(names); index-- > 0;) {
        const auto page = static_cast<InspectorPage>(index);
        if (!inspection.offers(page)) continue;
        if (button_right(bar, names[index], page == shown ? Look::chosen : Look::quiet)) document.inspector_page = page;
        bar.right += px(4);
    }
    bar = bar.inset(px(4), 0);
    if (shown == InspectorPage::stack || shown == InspectorPage::call) {
        const int32_t rank = document.session.run().trace.rank(document.session.selection().call);
        paint_text(bar, "rank " + std::to_string(rank), palette().dim, Font::small);
    }
    switch (shown) {
        case InspectorPage::source: return draw_source_page(document, bar, area);
        case InspectorPage::matrix: return draw_matrix(inspection.matrix(), area);
        case InspectorPage::values: return draw_values(app, bar, area);
        case InspectorPage::stack: return draw_stack(document, area);
        case InspectorPage::call: return draw_call(document.session, area);
    }
}

}  // namespace lockstep::viewer
