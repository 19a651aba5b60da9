#include "viewer/state/run_pair.hpp"

#include <algorithm>
#include <filesystem>
#include <thread>

#include "formats/diff.hpp"
#include "formats/import.hpp"
#include "model/error.hpp"
#include "model/path.hpp"
#include "model/text.hpp"
#include "store/trace_file.hpp"
#include "viewer/state/call_text.hpp"

namespace lockstep::viewer {
namespace {

constexpr int64_t calls_on_either_side = 500;
// Both runs are loaded whole, and running out of memory would take the window with it.
constexpr int64_t most_calls = 50'000'000;

struct WholeRun {
    WholeRun(const std::vector<std::string>& paths, const Progress& progress) {
        if (paths.size() > 1 || !is_trace(paths.front())) {
            excerpt = CheckedRun{import_logs(paths, progress)}.whole();
            return;
        }
        file.emplace(paths.front(), progress);
        if (const int64_t calls = file->run().verdict()->trace.call_count(); calls > most_calls) {
            throw Error{paths.front() + " has " + quantity(calls, "call") +
                        ", too many to compare in the window; use lockstep diff"};
        }
        progress("Loading", 0);
        excerpt = file->run().whole();
    }

    [[nodiscard]] DataReader reader() const {
        return [this](uint64_t key) { return file ? file->read_data(key) : std::nullopt; };
    }

    std::optional<TraceFile> file;
    std::shared_ptr<const Excerpt> excerpt;
};

// The shortest ends of two paths that tell them apart.
std::array<std::string, 2> names_of(const std::string& one, const std::string& other) {
    std::array<std::filesystem::path, 2> rest{one, other};
    std::array<std::string, 2> names;
    for (std::filesystem::path& path : rest) {
        path = std::filesystem::absolute(path).lexically_normal();
        if (!path.has_filename()) path = path.parent_path();
    }
    do {
        for (size_t side = 0; side < 2; ++side) {
            names[side] = rest[side].filename().string() + (names[side].empty() ? "" : "/" + names[side]);
            rest[side] = rest[side].parent_path();
        }
    } while (names[0] == names[1] && rest[0] != rest[1]);
    return names;
}

// The line that made a communicator would not do, since a library makes several at one.
std::string brief_name(const Comm& comm) {
    constexpr std::string_view prefix = "MPI_COMM_";
    return !comm.description.empty() ? comm.description
                                     : comm.name.substr(comm.name.starts_with(prefix) ? prefix.size() : 0);
}

Contrast::Call described(const Trace& trace, CallRef call, bool has_several_comms) {
    Contrast::Call text{.number = trace.context(call).comm == no_id ? "" : "#" + std::to_string(trace.seq(call)),
                        .operation = operation_name(trace.fingerprint(call)),
                        .title = call_title(trace, call)};
    if (const CommId comm = trace.context(call).comm; comm != no_id && has_several_comms)
        text.comm = brief_name(trace.comms[comm]);
    for (const std::string& cell : argument_cells(trace, call, call_fields(trace, call))) {
        if (!cell.empty()) text.arguments.append(text.arguments.empty() ? "" : "  ").append(cell);
    }
    if (const Path path = path_of(trace, call); path.site != nullptr) {
        text.path = path.brief();
        text.entry_at_line =
            (path.entries.empty() ? "" : path.entries.back()->function + " at ") + path.site->location();
        text.site = *path.site;
    }
    return text;
}

// The call at which a rank's rows meet: the one that differs, or else the end of its calls. False without that rank.
CallRef anchor_in(const Trace& trace, CallRef differing, int32_t world, int32_t rank) {
    for (ProcessId id = 0; !differing && id < trace.processes.size(); ++id) {
        const Process& process = trace.processes[id];
        if (process.world == world && process.rank == rank) return {id, process.calls.size()};
    }
    return differing;
}

void add_rows(Contrast& contrast, const Trace& a, const Trace& b, const CallDifference& at, bool differs) {
    const std::array traces{&a, &b};
    const std::array anchors{anchor_in(a, at.a, at.world, at.rank), anchor_in(b, at.b, at.world, at.rank)};
    const auto is_used = [](const Comm& comm) { return comm.name != "MPI_COMM_SELF"; };
    const bool has_several_comms =
        std::max(std::ranges::count_if(a.comms, is_used), std::ranges::count_if(b.comms, is_used)) > 1;
    contrast.rank = "rank " + std::to_string(at.rank);
    if (const std::optional<int64_t> step = at.a ? a.step(at.a) : std::nullopt)
        contrast.rank += ", step " + std::to_string(*step);
    for (int64_t offset = -calls_on_either_side; offset <= calls_on_either_side; ++offset) {
        Contrast::Row row;
        for (size_t side = 0; side < 2; ++side) {
            const ProcessId process = anchors[side].process;
            const int64_t index = anchors[side].index + offset;
            if (process != no_id && index >= 0 && index < traces[side]->processes[process].calls.size())
                row[side] = described(*traces[side], {process, static_cast<CallIndex>(index)}, has_several_comms);
        }
        if (differs && offset == 0) contrast.differing_row = contrast.rows.size();
        if (row[0] || row[1]) contrast.rows.push_back(std::move(row));
    }
    contrast.select(static_cast<int64_t>(contrast.differing_row.value_or(contrast.rows.size())));
}

// Where the runs make different calls, the paths tell more than the arguments do.
void tell_paths(Contrast& contrast, const CallDifference& first) {
    const Contrast::Row& row = contrast.rows[*contrast.differing_row];
    if (!row[0] || !row[1] || row[0]->path.empty() || row[1]->path.empty() || row[0]->path == row[1]->path) return;
    if (row[0]->operation == row[1]->operation &&
        std::ranges::count(first.fields, "comm", &FieldDifference::field) == 0)
        return;
    contrast.differences.insert(contrast.differences.begin(), contrast.names[0] + " is at " + row[0]->path + "; " +
                                                                  contrast.names[1] + " is at " + row[1]->path + ".");
}

void add_values(Contrast& contrast, const WholeRun& a, const WholeRun& b, const CallDifference& first,
                const std::atomic<bool>& cancelled) {
    if (!first.a || !first.b) return;
    const auto differs_in = [&](std::string_view field) {
        return std::ranges::count(first.fields, field, &FieldDifference::field) > 0;
    };
    contrast.of_results = differs_in("output_checksum");
    const DataRole side = contrast.of_results ? DataRole::result : DataRole::input;
    std::vector<NamedArray> arrays;
    for (const auto& [run, call] : {std::pair{&a, first.a}, {&b, first.b}}) {
        const std::optional<RecordedArray> recorded = recorded_array(run->excerpt->trace, call, side, run->reader());
        if (!recorded || recorded->layout.elements() == 0) return;
        arrays.emplace_back(contrast.names[arrays.size()], *recorded);
    }
    ValueView& view = contrast.values.emplace(ValueGrid{std::move(arrays), cancelled});
    if (view.grid.differences.count > 0) view.mark(view.grid.differences.first);
    contrast.shows_values = contrast.of_results || differs_in("input_checksum");
}

void contrast_runs(Contrast& contrast, const WholeRun& run_a, const WholeRun& run_b,
                   const std::vector<std::string>& ignored, const std::atomic<bool>& cancelled) {
    const Trace& a = run_a.excerpt->trace;
    const Trace& b = run_b.excerpt->trace;
    RunDifference difference = diff_runs(a, run_a.excerpt->analysis, b, ignored);
    compare_values({contrast.names[0], a, run_a.reader()}, {contrast.names[1], b, run_b.reader()}, difference);
    contrast.same = difference.same();
    contrast.headline = difference_headline(a, b, difference);
    contrast.notes = difference.notes;
    if (!difference.first) {
        if (!a.processes.empty())
            add_rows(contrast, a, b, {.world = a.processes.front().world, .rank = a.processes.front().rank}, false);
        return;
    }
    for (const FieldDifference& field : difference.first->fields) contrast.differences.push_back(field_text(field));
    if (const std::optional<ValueDifference>& values = difference.first->values)
        contrast.differences = {capitalised(std::string{name_of(values->role)}) + ": " + values->text};
    if (!difference.sizes.empty()) contrast.differences.push_back(difference.sizes);
    contrast.lines = lines_of(a, b, *difference.first);
    add_rows(contrast, a, b, *difference.first, true);
    tell_paths(contrast, *difference.first);
    add_values(contrast, run_a, run_b, *difference.first, cancelled);
}

}  // namespace

void Contrast::select(int64_t row) {
    selected_row = static_cast<size_t>(std::max<int64_t>(0, std::min(row, std::ssize(rows) - 1)));
    reveal = true;
}

void RunPair::start(std::vector<std::string> own_paths, std::string other_path, std::vector<std::string> ignored) {
    task_.reset();
    own_paths_ = std::move(own_paths);
    ignored_ = std::move(ignored);
    other_path_ = std::move(other_path);
    contrast_ = std::make_shared<Contrast>();
    auto work = [contrast = contrast_, own = own_paths_, other = other_path_,
                 lines = ignored_](Task::Control& control) {
        const Progress progress = [&](std::string_view, double) {
            if (control.cancelled) throw Error{"cancelled"};
        };
        contrast->names = names_of(own.front(), other);
        const WholeRun second{{other}, progress};
        contrast_runs(*contrast, WholeRun{own, progress}, second, lines, control.cancelled);
    };
    task_ = std::make_unique<Task>(std::move(work), wake_);
}

void RunPair::find_next() {
    ignored_.insert(ignored_.end(), contrast_->lines.begin(), contrast_->lines.end());
    start(own_paths_, other_path_, ignored_);
}

// Waiting for the task would hold up the window, and so would freeing large arrays.
void RunPair::close() {
    if (task_) task_->cancel();
    std::thread{[closed = std::move(contrast_)] {}}.detach();
}

}  // namespace lockstep::viewer
