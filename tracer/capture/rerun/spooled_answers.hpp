#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "capture/rerun/answer_log.hpp"
#include "spool/writer.hpp"

namespace lockstep::capture {

class SpooledAnswers final : public AnswerLog {
public:
    SpooledAnswers(spool::Writer& writer, uint64_t most_data_bytes)
        : writer_{writer}, most_data_bytes_{most_data_bytes} {}

    void note(AnswerKind kind, std::vector<int64_t> numbers) noexcept override;
    void note_miss(AnswerKind kind) noexcept override;
    void note_result(Call receive, Payload& payload, const Region& output) noexcept override;
    // The calling thread begins a call or a message.
    void note_step() noexcept;
    void note_time(double seconds) noexcept;

private:
    struct Strand {
        uint32_t number = 0;
        int64_t position = 0;
        std::map<AnswerKind, int64_t> misses;
        int64_t readings = 0;  // of the clock, at this position
        double last_written = 0;
        std::deque<double> held;
    };

    template <typename Work>
    void with_strand(const Work& work) noexcept;
    void write(Strand& strand, AnswerKind kind, std::vector<int64_t> numbers);
    void write_time(Strand& strand, double seconds);

    spool::Writer& writer_;
    uint64_t most_data_bytes_;
    std::mutex mutex_;
    std::map<uint32_t, Strand> strands_;
};

}  // namespace lockstep::capture
