#include "store/steps.hpp"

namespace lockstep::store {

void StepWriter::append(int64_t number, StoredStep step) {
    // A longer row would spill into a page of its own.
    constexpr size_t most_steps_in_row = 64;
    if (steps_.empty()) first_number_ = number;
    steps_.push_back(step);
    if (steps_.size() == most_steps_in_row) flush();
}

void StepWriter::flush() {
    if (steps_.empty()) return;
    database_.run("INSERT INTO steps VALUES(?, ?, ?)", {process_, first_number_, Blob{pack(steps_)}});
    steps_.clear();
}

}  // namespace lockstep::store
