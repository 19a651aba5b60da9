#include "spool/message_writer.hpp"

#include "spool/message_batch.hpp"

namespace lockstep::spool {
namespace {

// A program may never wait for its requests. The oldest then stay open in the trace.
constexpr size_t most_held = 1 << 17;

}  // namespace

MessageWriter::MessageWriter(Writer& writer, Series series)
    : writer_{writer},
      series_{series},
      ring_{series == Series::mpi ? writer.open_message_ring() : nullptr},
      keeps_all_{ring_ == nullptr || writer.message_area().keeps_all},
      mask_{ring_ != nullptr ? static_cast<int64_t>(writer.message_area().capacity) - 1 : -1},
      flush_due_{ring_ != nullptr && keeps_all_ ? mask_ : -1} {}

// The older half has had time to end.
void MessageWriter::flush() {
    const std::span half{&ring_->messages[flushed_ & mask_], static_cast<size_t>(mask_ + 1) / 2};
    writer_.write(RecordKind::messages, encode_batch(series_, flushed_, half));
    for (const Message& message : half) {
        if (may_yet_end(message.state)) hold(flushed_) = message;
        ++flushed_;
    }
    flush_due_ = flushed_ + mask_;
}

Message& MessageWriter::hold(MessageNumber number) {
    if (held_.size() == most_held) held_.erase(held_.begin());
    return held_.try_emplace(held_.end(), number)->second;
}

Message* MessageWriter::find_held(MessageNumber number) {
    const auto held = held_.find(number);
    return held != held_.end() ? &held->second : nullptr;
}

void MessageWriter::write_held(MessageNumber number) {
    const auto held = held_.find(number);
    writer_.write(RecordKind::messages, encode_batch(series_, number, {&held->second, 1}));
    if (!may_yet_end(held->second.state)) held_.erase(held);
}

}  // namespace lockstep::spool
