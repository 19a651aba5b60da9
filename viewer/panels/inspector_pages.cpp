// The Inspector's right side: the selected rank's source line, stack, count matrix, values and times.
#include <fmt/core.h>

#include "analysis/device_queue.hpp"
#include "model/text.hpp"
#include "viewer/panels/panels.hpp"

namespace lockstep::viewer {
namespace {

void draw_source(Document& document, Rect area) {
    Inspection& inspection = document.inspection;
    const Site& site = document.session.run().trace.sites[inspection.stack()[inspection.frame]];
    if (site.file.empty()) {
        return paint_notice(area, site.description(),
                            site.role == FrameRole::own ? "Build with -g to get lines and source."
                                                        : "This library has no debug information.");
    }
    const std::vector<std::string>& lines = inspection.source(document.session, site).lines;
    if (lines.empty()) return paint_notice(area, site.description(), "The file is not here. Put it beside the trace.");

    fill(area, palette().canvas);
    const Finding* finding = document.session.selected_finding();
    const Colour colour = finding != nullptr ? colour_of(finding->severity) : palette().accent;
    const float height = px(18);
    const float gutter = text_width(std::to_string(lines.size()), Font::mono) + px(12);
    const auto focus = static_cast<size_t>(std::clamp<int64_t>(site.line, 1, std::ssize(lines)) - 1);
    float widest = 0;
    for (size_t index = focus - std::min<size_t>(focus, 30); index < std::min(lines.size(), focus + 30); ++index) {
        widest = std::max(widest, text_width(lines[index], Font::mono));
    }
    ImGui::SetNextWindowContentSize({gutter + widest, height * static_cast<float>(lines.size())});
    const Region region{"source", area, ImGuiWindowFlags_HorizontalScrollbar};
    if (inspection.begin_scroll()) {
        const float rows_above = std::floor((area.height() / height - 2) / 2);
        ImGui::SetScrollX(0);
        ImGui::SetScrollY(std::max(0.0F, (static_cast<float>(focus) - rows_above) * height + px(8)));
    }
    const ImVec2 origin = ImGui::GetCursorScreenPos();
    for (auto index = static_cast<size_t>(std::max(0.0F, (area.top - origin.y) / height)); index < lines.size();
         ++index) {
        Rect row = Rect::at({origin.x, origin.y + height * static_cast<float>(index)}, {1e5F, height});
        if (row.top > area.bottom) break;
        const bool is_call = static_cast<int64_t>(index) + 1 == site.line;
        if (is_call) {
            fill(row.between(area.left, area.right), faded(colour, 0.2F));
            describe::drawn("line", fmt::format("{}: {}", site.location(), lines[index]), row);
        }
        paint_text(row.cut_left(gutter - px(12)), std::to_string(index + 1), is_call ? colour : palette().faint,
                   Font::mono, Align::right);
        row.cut_left(px(12));
        paint_text(row, lines[index], is_call ? palette().text : palette().dim, Font::mono);
    }
}

void draw_stack(Document& document, const Rect& area) {
    Inspection& inspection = document.inspection;
    const Trace& trace = document.session.run().trace;
    const Region region{"stack", area};
    for (size_t frame = 0; frame < inspection.stack().size(); ++frame) {
        const Site& site = trace.sites[inspection.stack()[frame]];
        ListRow row = list_row(static_cast<int>(frame), px(18), frame == inspection.frame);
        const bool by_name = site.role != FrameRole::own && !site.function.empty();
        const std::string library = site.module.substr(site.module.rfind('/') + 1);
        paint_next(row.rect, by_name ? site.function : site.location(),
                   site.role == FrameRole::own ? palette().text : palette().dim, Font::mono, 12);
        if (by_name || !site.file.empty()) paint_text(row.rect, by_name ? library : site.function, palette().dim);
        if (row.hovered) tooltip(site.description() + "\n" + (site.file.empty() ? site.module : site.file));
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

void draw_values(const RecordedValues* values, Rect area) {
    if (values == nullptr) return paint_notice(area, "Reading…", "");
    const size_t rows = std::max(values->input.values.size(), values->result.values.size());
    if (rows == 0)
        return paint_notice(area, "The data is no longer in the trace", "It was stripped, or dropped to save room.");
    const float column = std::min(px(200), (area.width() - px(90)) / 2);
    const float width = px(58) + 2 * column;
    paint_columns(area.cut_top(px(20)).inset(px(10), 0).cut_left(width),
                  {"index", "input (" + grouped(values->input.elements) + ")",
                   "result (" + grouped(values->result.elements) + ")"},
                  column, palette().faint, Font::small);
    const Region region{"values", area};
    const auto value = [](const DataSample& sample, size_t index) {
        return index < sample.values.size() ? std::string_view{sample.values[index]} : "";
    };
    ImGuiListClipper clipper;
    clipper.Begin(static_cast<int>(rows));
    while (clipper.Step()) {
        for (int index = clipper.DisplayStart; index < clipper.DisplayEnd; ++index) {
            paint_columns(next_row(px(14)).cut_left(width),
                          {std::to_string(index), value(values->input, index), value(values->result, index)}, column,
                          palette().text, Font::mono);
        }
    }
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
    fact("the rank", run.whereabouts(call.process));
    fact("library", process.library);
}

}  // namespace

void draw_inspector_pages(App& app, Rect area) {
    Document& document = *app.document();
    const Inspection& inspection = document.inspection;
    InspectorPage shown = document.inspector_page;
    if (!inspection.offers(shown))
        shown = inspection.offers(InspectorPage::source) ? InspectorPage::source : InspectorPage::call;

    Rect bar = area.cut_top(px(30)).inset(px(6), 0);
    constexpr std::string_view names[] = {"Source", "Matrix", "Values", "Stack", "Call"};
    for (size_t index = 0; index < std::size(names); ++index) {
        const auto page = static_cast<InspectorPage>(index);
        if (!inspection.offers(page)) continue;
        if (button_left(bar, names[index], page == shown ? Look::chosen : Look::quiet)) document.inspector_page = page;
        bar.left -= px(4);
    }
    const Trace& trace = document.session.run().trace;
    const std::string caption = shown == InspectorPage::source
                                    ? trace.sites[inspection.stack()[inspection.frame]].location()
                                    : "rank " + std::to_string(trace.rank(document.session.selection().call));
    if (shown != InspectorPage::matrix)
        paint_text(bar.inset(px(6), 0), caption, palette().dim, Font::small, Align::right);
    switch (shown) {
        case InspectorPage::source: return draw_source(document, area);
        case InspectorPage::matrix: return draw_matrix(inspection.matrix(), area);
        case InspectorPage::values: return draw_values(inspection.values(), area);
        case InspectorPage::stack: return draw_stack(document, area);
        case InspectorPage::call: return draw_call(document.session, area);
    }
}

}  // namespace lockstep::viewer
