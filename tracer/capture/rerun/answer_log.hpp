#pragma once

#include <cstdint>
#include <vector>

#include "capture/front/recorder.hpp"
#include "model/answer.hpp"

namespace lockstep::capture {

// Records the answers that the calling thread gets, so that a Feed can give them again.
class AnswerLog {
public:
    virtual void note(AnswerKind kind, std::vector<int64_t> numbers) noexcept = 0;
    // A poll has found nothing.
    virtual void note_miss(AnswerKind kind) noexcept = 0;
    // In place of Recorder::record_output, for a receive into memory that another one writes to as well. The data may
    // be either's, so it is kept without a checksum.
    virtual void note_result(Call receive, Payload& payload, const Region& output) noexcept = 0;

protected:
    ~AnswerLog() = default;
};

}  // namespace lockstep::capture
