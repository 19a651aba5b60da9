#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "spool/answer_layout.hpp"
#include "store/events.hpp"

namespace lockstep::store {

// Puts many answers into one event, since a rank has one for every call and message.
class AnswerWriter {
public:
    explicit AnswerWriter(EventTable events) : events_{events} {}

    // Takes a spool's record. Ordinals must ascend within a process.
    void append(int64_t ordinal, int64_t next_call, std::string_view record) {
        // A longer row would spill into a page of its own.
        constexpr size_t most_bytes_in_row = 800;
        uint64_t kind = 0;
        spool::Decoder{record}(kind);
        if (kind > static_cast<uint64_t>(last_of(AnswerKind{}))) return;  // a later Lockstep wrote it
        if (bytes_ + record.size() > most_bytes_in_row) flush();
        answers_.push_back(spool::decode<Answer>(record));
        ordinal_ = ordinal;
        next_call_ = next_call;
        bytes_ += record.size();
    }
    void flush() {
        events_.write(ordinal_, next_call_, std::exchange(answers_, {}));
        bytes_ = 0;
    }

private:
    EventTable events_;
    std::vector<Answer> answers_;
    int64_t ordinal_ = 0;
    int64_t next_call_ = 0;
    size_t bytes_ = 0;
};

}  // namespace lockstep::store
