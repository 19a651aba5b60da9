#include "pickles.hpp"

namespace lockstep::python {
namespace {

std::optional<Buffer> buffer_of(std::optional<int64_t> bytes) {
    if (!bytes) return std::nullopt;
    return Buffer{.count = *bytes, .type = basic_datatype(Dtype::byte)};
}

}  // namespace

void PickleSizes::note_written(int64_t bytes) {
    first_written_ = first_written_.value_or(bytes);
    all_written_ = all_written_.value_or(0) + bytes;
}

void PickleSizes::note_read(int64_t bytes) {
    last_read_ = bytes;
    all_read_ = all_read_.value_or(0) + bytes;
}

std::optional<Fingerprint> PickleSizes::applied_to(const Fingerprint& call) const {
    if (!all_written_ && !all_read_) return std::nullopt;
    Fingerprint sized = call;
    if (call.op == Op::bcast) {
        sized.send = buffer_of(all_written_ ? all_written_ : all_read_);
    } else {
        // In a reduction, the pickles in between are partial results.
        const bool reduces = info(call.op).reduces();
        sized.send = buffer_of(reduces ? first_written_ : all_written_);
        sized.recv = buffer_of(reduces ? last_read_ : all_read_);
    }
    return sized;
}

}  // namespace lockstep::python
