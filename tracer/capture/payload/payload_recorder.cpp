#include "capture/payload/payload_recorder.hpp"

#include <algorithm>

#include "capture/payload/host_scan.hpp"
#include "model/array_layout.hpp"
#include "model/error.hpp"

namespace lockstep::capture {
namespace {

Stretch stretch_of(const Values& values, bool searched) {
    return {values.address, values.bytes, searched ? format_of(values.dtype) : FloatFormat{}};
}

// The parameters, and then the loss.
void add_stretches(const Training& training, std::vector<Stretch>& stretches) {
    for (const Values& parameter : training.parameters) stretches.push_back(stretch_of(parameter, false));
    if (training.loss) stretches.push_back(stretch_of(*training.loss, true));
}

bool is_finite(const Scan& scan) { return scan.first_nan == nowhere && scan.first_infinity == nowhere; }

// A gradient lies in its bucket as its parameter does in memory, if that has no gaps, and else in C order.
std::vector<int64_t> index_in(const Part& part, int64_t position) {
    Tensor tensor{.shape = part.shape, .strides = part.strides, .raw_memory = true};
    const auto layout = [&] {
        return ArrayLayout{{tensor.elements(), basic_datatype(Dtype::byte), {}, std::make_shared<Tensor>(tensor)}};
    };
    if (!layout().indexes_memory()) tensor.strides.clear();
    return layout().index_of(position);
}

void note_input(Payload& payload, Summary input, std::span<const Part> parts) {
    payload.sent = std::move(input.checksums);
    if (is_finite(input.whole)) return;
    payload.input_has_nan = payload.input_has_nan || input.whole.first_nan != nowhere;
    payload.input_has_infinity = payload.input_has_infinity || input.whole.first_infinity != nowhere;
    payload.first_non_finite = input.first_non_finite;
    payload.non_finite_count = input.non_finite_count;
    const auto part = std::ranges::upper_bound(parts, input.first_bad_byte(), {}, &Part::end_byte);
    if (part == parts.end()) return;
    payload.non_finite_part = part->name;
    if (input.non_finite_count == 0) return;
    int64_t position = input.first_non_finite;
    for (const Part& earlier : std::span{parts.begin(), part}) position -= Tensor{earlier.shape}.elements();
    payload.index_in_part = index_in(*part, position);
}

// `results` are those of add_stretches.
void note_training(Payload& payload, const Training& training, std::span<const Scan> results) {
    for (size_t index = 0; index < training.parameters.size(); ++index)
        payload.parameters.push_back(results[index].checksum(training.parameters[index].bytes));
    payload.overflow_expected = training.scaled && (!training.loss || is_finite(results.back()));
}

std::vector<Scan> scan_training_on_host(const Training& training) {
    std::vector<Stretch> stretches;
    add_stretches(training, stretches);
    std::vector<Scan> results;
    results.reserve(stretches.size());
    for (const auto& [address, bytes, format] : stretches)
        results.push_back(scan_on_host({static_cast<const std::byte*>(address), bytes}, format));
    return results;
}

}  // namespace

PayloadRecorder::PayloadRecorder(spool::Writer& writer, Recorder& recorder, uint64_t most_data_bytes,
                                 std::string kernel_file)
    : writer_{writer}, recorder_{recorder}, most_data_bytes_{most_data_bytes}, scanner_{std::move(kernel_file)} {}

uint64_t PayloadRecorder::keep_data(const Reading& reading) {
    if (reading.too_large_to_keep) {
        writer_.gap({GapKind::detail,
                     "Some calls' data is larger than the size cap, so only its checksums were kept. "
                     "Raise --max-size to keep it."});
    }
    return reading.data.empty() ? 0 : writer_.store_data(reading.data);
}

void PayloadRecorder::record_input(Call call, Payload& payload, const Region& input) {
    payload.method = ChecksumMethod::strands;
    if (input.stream) return queue(call, payload, input, /*is_input=*/true);
    if (input.training != nullptr) note_training(payload, *input.training, scan_training_on_host(*input.training));
    std::optional<Reading> reading = read_region(input, call.keeps_data ? most_data_bytes_ : 0,
                                                 payload.overflow_expected ? Counting::none : Counting::non_finite);
    if (!reading) return;
    if (call.keeps_data) payload.input_key = keep_data(*reading);
    note_input(payload, std::move(*reading),
               input.training != nullptr ? input.training->parts : std::span<const Part>{});
    // At once, in case the call never returns.
    writer_.payload(call.index, payload);
}

void PayloadRecorder::record_output(Call call, Payload& payload, const Region& output, const Region& input) {
    payload.method = ChecksumMethod::strands;
    if (output.stream) queue(call, payload, output, /*is_input=*/false);
    if (payload.incomplete) return end(call);
    if (output.stream) return;
    const std::optional<Reading> again = payload.sent.empty() ? std::nullopt : read_region(input);
    payload.input_changed = again && again->checksums != payload.sent;
    if (payload.input_changed && payload.input_key != 0) {
        if (const std::optional<Reading> changed = read_region(input, most_data_bytes_))
            payload.changed_input_key = keep_data(*changed);
    }
    std::optional<Reading> reading = read_region(output, call.keeps_data ? most_data_bytes_ : 0);
    if (reading) {
        if (call.keeps_data) payload.output_key = keep_data(*reading);
        payload.received = std::move(reading->checksums);
    }
    if (reading || payload.input_changed) writer_.payload(call.index, payload);
}

bool PayloadRecorder::launch(QueuedScan& scan, const Region& region) {
    if (scanner_failed_) return false;
    try {
        const auto refusal = scanner_.launch(scan.stretches, region.buffer->device, *region.stream, scan.launch);
        if (refusal == DeviceScanner::Refusal::backlog)
            recorder_.gap({GapKind::detail, "Some calls have no checksums, because their GPU was too far behind."});
        return refusal == DeviceScanner::Refusal::none;
    } catch (const Error& error) {
        scanner_failed_ = true;
        recorder_.gap({GapKind::detail, std::string{"Data on GPUs has no checksums, because "} + error.what() + "."});
        return false;
    }
}

void PayloadRecorder::queue(Call call, Payload& payload, const Region& region, bool is_input) {
    collect();
    QueuedScan scan{.call = call.index, .is_input = is_input, .stretches = device_stretches(region)};
    scan.blocks = scan.stretches.size();
    if (scan.blocks == 0) return;
    scan.element_bytes = region.buffer->type ? info(region.buffer->type->dtype).bytes : 0;
    if (region.training != nullptr) scan.training = *region.training;
    add_stretches(scan.training, scan.stretches);
    if (!launch(scan, region)) return;
    if (call.keeps_data) recorder_.gap({GapKind::detail, "Of data on GPUs, only the checksums are kept."});

    payload.incomplete = true;
    const std::lock_guard lock{mutex_};
    const auto [awaited, is_new] = awaited_.try_emplace(call.index, Awaited{payload});
    ++awaited->second.scans;
    queued_.push_back(std::move(scan));
    // Before the call's exit, this tells the fold and the checker that more will come.
    if (is_new) writer_.payload(call.index, payload);
}

void PayloadRecorder::end(Call call) {
    const std::lock_guard lock{mutex_};
    const auto awaited = awaited_.find(call.index);
    if (awaited == awaited_.end()) return;
    awaited->second.has_ended = true;
    if (awaited->second.scans == 0) store(call.index);
}

void PayloadRecorder::collect() {
    const std::lock_guard lock{mutex_};
    queued_.remove_if([&](QueuedScan& scan) {
        const std::optional<std::vector<Scan>> results = scan.launch.take_results();
        if (results) deliver(scan, *results);
        return results.has_value();
    });
}

void PayloadRecorder::deliver(const QueuedScan& scan, std::span<const Scan> results) {
    Awaited& awaited = awaited_.at(scan.call);
    Summary summary;
    for (size_t block = 0; block < scan.blocks; ++block) summary.add_block(results[block], scan.stretches[block].bytes);
    if (scan.is_input) {
        if (!is_finite(summary.whole) && scan.element_bytes > 0) {
            summary.first_non_finite = static_cast<int64_t>(summary.first_bad_byte() / scan.element_bytes);
            summary.non_finite_count = Payload::not_counted;
        }
        note_training(awaited.payload, scan.training, results.subspan(scan.blocks));
        note_input(awaited.payload, std::move(summary), scan.training.parts);
    } else {
        awaited.payload.received = std::move(summary.checksums);
    }
    --awaited.scans;
    store(scan.call);
}

void PayloadRecorder::store(uint64_t call) {
    Awaited& awaited = awaited_.at(call);
    awaited.payload.incomplete = awaited.scans > 0 || !awaited.has_ended;
    writer_.payload(call, awaited.payload);
    if (!awaited.payload.incomplete) awaited_.erase(call);
}

}  // namespace lockstep::capture
