#include "viewer/state/inspection.hpp"

#include <algorithm>
#include <filesystem>
#include <limits>
#include <utility>

#include "viewer/state/call_values.hpp"

namespace lockstep::viewer {

void Inspection::update(const Session& session) {
    const Run& run = session.run();
    if (run_.lock().get() != &run || selection_ != session.selection()) {
        const CallKey call = key_of(run.trace, session.selection().call);
        const bool another_call = std::exchange(call_, call) != call;
        scroll_source = scroll_source || another_call;
        run_ = session.status().snapshot.run;
        selection_ = session.selection();
        comparison_ = compare_messages(run, selection_);
        if (comparison_.columns.empty()) comparison_ = compare_selection(run, selection_);
        matrix_ = matrix_of(run, selection_);

        const size_t site = find_stack(run.trace);
        if (another_call || frame >= stack_.size()) frame = site;
        has_values_ = data_key(run.trace, selection_.call, DataRole::input) != 0 ||
                      data_key(run.trace, selection_.call, DataRole::result) != 0;
    }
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
