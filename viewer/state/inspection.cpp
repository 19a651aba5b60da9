#include "viewer/state/inspection.hpp"

#include <algorithm>
#include <filesystem>
#include <limits>
#include <utility>

#include "viewer/state/call_values.hpp"
#include "viewer/state/task.hpp"

namespace lockstep::viewer {
namespace {

// So many ranks' calls are compared in about a millisecond.
constexpr size_t most_ranks_in_a_frame = 1024;

}  // namespace

struct Inspection::Compared {
    Comparison comparison;
    Matrix matrix;
};

void Inspection::update(const Session& session) {
    const Run& run = session.run();
    if (run_.lock().get() != &run || selection_ != session.selection()) {
        const CallKey call = key_of(run.trace, session.selection().call);
        const bool another_call = std::exchange(call_, call) != call;
        const bool another_place = selection_.place != session.selection().place ||
                                   (selection_.place && selection_.process != session.selection().process);
        scroll_source = scroll_source || another_call || another_place;
        run_ = session.status().snapshot.run;
        selection_ = session.selection();
        outdated_ = true;

        const size_t site = find_stack(run.trace);
        if (another_call || frame >= stack_.size()) frame = site;
        has_values_ = data_key(run.trace, selection_.call, DataRole::input) != 0 ||
                      data_key(run.trace, selection_.call, DataRole::result) != 0;
    }
    compare(session);
}

void Inspection::compare(const Session& session) {
    const auto take_over = [this] {
        comparison_ = std::move(next_->comparison);
        matrix_ = std::move(next_->matrix);
    };
    if (comparing_ && comparing_->done()) {
        comparing_.reset();
        take_over();
    }
    if (comparing_ || !std::exchange(outdated_, false)) return;
    next_ = std::make_shared<Compared>();
    const auto work = [compared = next_, run = session.status().snapshot.run, selection = selection_] {
        if (selection.place) return;
        compared->comparison = compare_messages(*run, selection);
        if (compared->comparison.columns.empty()) compared->comparison = compare_selection(*run, selection);
        compared->matrix = matrix_of(*run, selection);
    };
    if (session.run().trace.processes.size() > most_ranks_in_a_frame) {
        comparing_ = std::make_shared<Task>([work](Task::Control&) { work(); }, wake_);
        return;
    }
    work();
    take_over();
}

bool Inspection::begin_scroll() {
    if (scroll_source && wake_) wake_();
    return std::exchange(scroll_source, false);
}

size_t Inspection::find_stack(const Trace& trace) {
    stack_.clear();
    if (!selection_.call) return 0;
    const CallContext& context = trace.context(selection_.call);
    if (context.stack != no_id) stack_ = trace.stacks[context.stack];
    if (context.site == no_id) return 0;
    const auto site = std::ranges::find(stack_, trace.sites[context.site].location(),
                                        [&](SiteId each) { return trace.sites[each].location(); });
    if (site != stack_.end()) return site - stack_.begin();
    stack_.insert(stack_.begin(), context.site);
    return 0;
}

bool Inspection::offers(InspectorPage page) const {
    if (comparison_.of_messages)
        return page == InspectorPage::source || (page == InspectorPage::values && !comparison_.with_data.empty());
    if (page == InspectorPage::matrix) return !matrix_.ranks.empty();
    if (page == InspectorPage::values) return has_values_;
    return page == InspectorPage::call || !stack_.empty();
}

const SourceFile& Inspection::source(const Session& session, const Site& site) {
    constexpr size_t most_files = 16;
    const auto known = std::ranges::find_if(
        sources_, [&](const SourceFile& file) { return file.recorded_path == site.file && file.line == site.line; });
    if (known != sources_.end()) return *known;
    if (sources_.size() == most_files) sources_.erase(sources_.begin());
    const std::shared_ptr<const KeptSource>& kept = session.status().snapshot.kept_source;
    const std::string trace_folder = std::filesystem::path{session.paths().front()}.parent_path();
    SourceFinder finder{kept ? *kept : KeptSource{}, {.folders = {trace_folder, "."}, .any_file = true}};
    SourceLines found = finder.lines_around(site, std::numeric_limits<int32_t>::max());
    found.lines.insert(found.lines.begin(), found.first - 1, "");
    return sources_.emplace_back(SourceFile{site.file, std::move(found.lines), site.line, found.first, found.origin});
}

}  // namespace lockstep::viewer
