#include "viewer/state/inspection.hpp"

#include <algorithm>
#include <filesystem>
#include <limits>
#include <utility>

#include "model/elements.hpp"

namespace lockstep::viewer {
namespace {

constexpr int64_t most_values = 1000;

DataSample sample_of(const DataReader& read_data, uint64_t key, const Buffer* buffer) {
    const std::optional<std::vector<std::byte>> data = key != 0 ? read_data(key) : std::nullopt;
    if (!data) return {};
    const Dtype recorded = buffer != nullptr ? buffer->dtype() : Dtype::uint8;
    const Dtype dtype = info(recorded).kind == NumberKind::none ? Dtype::uint8 : recorded;
    DataSample sample{.elements = std::ssize(*data) / info(dtype).bytes};
    for (int64_t index = 0; index < std::min(sample.elements, most_values); ++index) {
        sample.values.push_back(element_text(dtype, data->data() + index * info(dtype).bytes));
    }
    return sample;
}

const Payload* payload_of(const Trace& trace, CallRef call) {
    const CallDetail* detail = call ? trace.detail(call) : nullptr;
    return detail != nullptr && detail->payload ? &*detail->payload : nullptr;
}

}  // namespace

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
        const Payload* payload = payload_of(run.trace, selection_.call);
        has_values_ = payload != nullptr && (payload->input_key != 0 || payload->output_key != 0);
    }
    if (reading_ && reading_->done()) reading_.reset();
    if (has_values_ && !reading_ && (!values_ || values_->call != call_)) read_values(session);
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

void Inspection::read_values(const Session& session) {
    values_ = std::make_shared<RecordedValues>(RecordedValues{.call = call_});
    const auto read = [values = values_, selected = selection_.call, run = session.status().snapshot.run,
                       read_data = session.data_reader()](Task::Control&) {
        const Fingerprint& call = run->trace.fingerprint(selected);
        const Payload& payload = *payload_of(run->trace, selected);
        values->input = sample_of(read_data, payload.input_key, call.primary());
        values->result = sample_of(read_data, payload.output_key, call.recv ? &*call.recv : call.primary());
    };
    reading_ = std::make_unique<Task>(read, wake_);
}

bool Inspection::offers(InspectorPage page) const {
    if (page == InspectorPage::matrix) return !matrix_.ranks.empty();
    if (page == InspectorPage::values) return has_values_;
    return page == InspectorPage::call || !stack_.empty();
}

const RecordedValues* Inspection::values() const {
    return !reading_ && values_ && values_->call == call_ ? values_.get() : nullptr;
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
