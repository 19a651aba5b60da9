#include "capture/rerun/spooled_answers.hpp"

#include <bit>

#include "capture/front/process_recorder.hpp"
#include "capture/payload/reading.hpp"
#include "spool/answer_layout.hpp"

namespace lockstep::capture {
namespace {

// A program that waits by reading the clock would fill the spool in seconds. Between two of its calls, the first and
// the last readings are kept, and of those in between one each millisecond.
constexpr int64_t first_readings_kept = 10'000;
constexpr size_t last_readings_kept = 16;
constexpr double seconds_between_others = 1e-3;

}  // namespace

template <typename Work>
void SpooledAnswers::with_strand(const Work& work) noexcept {
    // A forked child may have the mutex locked for good.
    if (!writer_.recording()) return;
    recorder().safely([&] {
        const uint32_t number = recorder().strand();
        const std::lock_guard lock{mutex_};
        work(strands_.try_emplace(number, Strand{number}).first->second);
    });
}

void SpooledAnswers::write(Strand& strand, AnswerKind kind, std::vector<int64_t> numbers) {
    const Answer answer{kind, strand.number, strand.position, std::exchange(strand.misses[kind], 0),
                        std::move(numbers)};
    writer_.write(spool::RecordKind::answer, spool::encode(answer));
}

void SpooledAnswers::write_time(Strand& strand, double seconds) {
    strand.last_written = seconds;
    write(strand, AnswerKind::clock, {std::bit_cast<int64_t>(seconds)});
}

void SpooledAnswers::note(AnswerKind kind, std::vector<int64_t> numbers) noexcept {
    with_strand([&](Strand& strand) { write(strand, kind, std::move(numbers)); });
}

void SpooledAnswers::note_miss(AnswerKind kind) noexcept {
    with_strand([&](Strand& strand) { ++strand.misses[kind]; });
}

void SpooledAnswers::note_result(Call receive, Payload& payload, const Region& output) noexcept {
    if (!writer_.recording()) return;
    recorder().safely([&] {
        const std::optional<Reading> reading = read_region(output, most_data_bytes_);
        if (!reading || reading->data.empty()) return;
        payload.output_key = writer_.store_data(reading->data);
        writer_.payload(receive.index, payload);
    });
}

void SpooledAnswers::note_step() noexcept {
    with_strand([&](Strand& strand) {
        for (; !strand.held.empty(); strand.held.pop_front()) write_time(strand, strand.held.front());
        strand.readings = 0;
        ++strand.position;
    });
}

void SpooledAnswers::note_time(double seconds) noexcept {
    with_strand([&](Strand& strand) {
        if (++strand.readings <= first_readings_kept) return write_time(strand, seconds);
        strand.held.push_back(seconds);
        if (strand.held.size() <= last_readings_kept) return;
        if (strand.held.front() >= strand.last_written + seconds_between_others) {
            write_time(strand, strand.held.front());
        } else {
            ++strand.misses[AnswerKind::clock];
        }
        strand.held.pop_front();
    });
}

}  // namespace lockstep::capture
