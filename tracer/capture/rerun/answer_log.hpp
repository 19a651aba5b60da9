#pragma once

#include <cstdint>
#include <vector>

#include "model/answer.hpp"

namespace lockstep::capture {

// Records the answers that the calling thread gets, so that a Feed can give them again.
class AnswerLog {
public:
    virtual void note(AnswerKind kind, std::vector<int64_t> numbers) noexcept = 0;
    // A poll has found nothing.
    virtual void note_miss(AnswerKind kind) noexcept = 0;

protected:
    ~AnswerLog() = default;
};

}  // namespace lockstep::capture
