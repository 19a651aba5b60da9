#include "viewer/state/call_values.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "model/hash.hpp"

namespace lockstep::viewer {
namespace {

constexpr size_t most_ranks = 8;
// No more ranks are read once two or more have come to this.
constexpr size_t enough_bytes = size_t{64} << 20;

bool is_suspect(const Run& run, const Selection& selection, CallRef call) {
    const Finding* const finding = run.finding(selection.finding);
    return finding != nullptr && std::ranges::binary_search(finding->suspects, run.trace.rank(call));
}

// The selected call comes first. Then come a rank that is no suspect, the suspects, and those with other data.
std::vector<CallRef> calls_with_data(const Run& run, const Selection& selection, DataRole side) {
    const Trace& trace = run.trace;
    std::vector<CallRef> calls;
    if (const uint32_t column = run.comm_column_of(selection.call); column != no_id)
        calls = run.analysis.alignments[trace.context(selection.call).comm].calls_at(trace, column);
    std::erase_if(calls, [&](CallRef call) { return call == selection.call || data_key(trace, call, side) == 0; });

    std::set<uint64_t> keys{data_key(trace, selection.call, side)};
    std::set<ProcessId> with_new_data;
    for (const CallRef call : calls) {
        if (keys.insert(data_key(trace, call, side)).second) with_new_data.insert(call.process);
    }
    const auto suspect = [&](CallRef call) { return is_suspect(run, selection, call); };
    std::ranges::stable_sort(calls, {}, [&](CallRef call) {
        return std::pair{!suspect(call), !with_new_data.contains(call.process)};
    });
    if (const auto reference = std::ranges::find_if_not(calls, suspect);
        reference != calls.end() && suspect(selection.call)) {
        std::rotate(calls.begin(), reference, reference + 1);
    }
    calls.insert(calls.begin(), selection.call);
    return calls;
}

std::vector<NamedArray> arrays_of(const std::vector<Posted>& messages, const DataReader& read_data) {
    std::vector<NamedArray> arrays;
    for (const Posted& message : messages) {
        std::optional<std::vector<std::byte>> packed = read_data(message.data_key);
        if (!packed) continue;
        Buffer room = message.origin->buffer;
        room.count = message.count;
        const RecordedArray recorded{ArrayLayout{room}.fitted_to(std::ssize(*packed)), std::move(*packed)};
        if (recorded.layout.elements() == 0) continue;
        arrays.emplace_back("rank " + std::to_string(message.origin->rank) + (message.sends() ? " sent" : " got"),
                            recorded);
    }
    return arrays;
}

}  // namespace

uint64_t data_key(const Trace& trace, CallRef call, DataRole side) {
    const CallDetail* const detail = call ? trace.detail(call) : nullptr;
    if (detail == nullptr || !detail->payload) return 0;
    return side == DataRole::input ? detail->payload->input_key : detail->payload->output_key;
}

void CallValues::update(const Session& session) {
    const Trace& trace = session.run().trace;
    const CallRef call = session.selection().call;
    const Finding* const finding = session.selected_finding();
    const bool about_result = finding != nullptr && finding->kind == Kind::payload_mismatch;
    DataRole side = chosen_side.value_or(about_result ? DataRole::result : DataRole::input);
    if (data_key(trace, call, side) == 0) side = side == DataRole::input ? DataRole::result : DataRole::input;
    wanted_ = {key_of(trace, call), side, data_key(trace, call, side)};
    if (!is_due()) return;
    start([run = session.status().snapshot.run, selection = session.selection(), side,
           read_data = session.data_reader()](Read& read, const std::atomic<bool>& cancelled) {
        const std::vector<CallRef> calls = calls_with_data(*run, selection, side);
        read.ranks_with_data = calls.size();
        std::vector<NamedArray> arrays;
        size_t bytes = 0;
        for (const CallRef each : std::span{calls}.first(std::min(calls.size(), most_ranks))) {
            if (cancelled || (arrays.size() >= 2 && bytes >= enough_bytes)) break;
            const std::optional<RecordedArray> recorded = recorded_array(run->trace, each, side, read_data);
            if (!recorded || recorded->layout.elements() == 0) continue;
            arrays.emplace_back("rank " + std::to_string(run->trace.rank(each)), *recorded);
            arrays.back().suspect = is_suspect(*run, selection, each);
            bytes += recorded->packed.size();
        }
        if (!arrays.empty()) read.view.emplace(ValueGrid{std::move(arrays), cancelled});
    });
}

void CallValues::update(const Session& session, const std::vector<Posted>& messages) {
    wanted_ = {};
    for (const Posted& message : messages)
        wanted_.key = hash_of(wanted_.key, message.data_key, message.process, message.enter_ns);
    if (!is_due()) return;
    start([messages, read_data = session.data_reader()](Read& read, const std::atomic<bool>& cancelled) {
        std::vector<NamedArray> arrays = arrays_of(messages, read_data);
        read.ranks_with_data = arrays.size();
        if (!arrays.empty()) read.view.emplace(ValueGrid{std::move(arrays), cancelled});
    });
}

bool CallValues::is_due() {
    if (task_ && wanted_ != started_) task_->cancel();
    if (task_ && task_->done()) {
        error_ = task_->error();
        if (task_->cancelled()) started_ = {};
        task_.reset();
    }
    return !task_ && wanted_ != started_;
}

void CallValues::start(Reading reading) {
    started_ = wanted_;
    std::shared_ptr<Read> earlier = std::exchange(read_, std::make_shared<Read>());
    auto work = [earlier = std::move(earlier), read = read_,
                 fill = std::move(reading)](Task::Control& control) mutable {
        // Freeing large arrays would hold up a frame.
        earlier.reset();
        fill(*read, control.cancelled);
    };
    task_ = std::make_unique<Task>(std::move(work), wake_);
}

}  // namespace lockstep::viewer
