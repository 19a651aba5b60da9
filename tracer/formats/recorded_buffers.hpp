#pragma once

#include <functional>
#include <optional>
#include <string>

#include "analysis/listing.hpp"
#include "analysis/recorded_values.hpp"

// Picks buffers out of a trace.
namespace lockstep {

// A buffer must fit all that is set.
struct BufferChoice {
    ListingOptions calls;              // its communicator may also be an id
    const Finding* finding = nullptr;  // of the run's verdict
    std::optional<DataRole> role;
    bool messages = false;  // in place of the calls
    std::optional<int64_t> peer;
    std::optional<int64_t> tag;
    std::optional<int64_t> message_id;
};

// The input or the result of a call, or the buffer of a message.
struct ChosenBuffer {
    std::string owner;  // unique for the call or the message, and fit for a file's name: "rank3-comm0-seq6-allreduce"
    std::string title;  // "Allreduce #6 on MPI_COMM_WORLD, rank 3"
    DataRole role = DataRole::input;
    std::optional<RecordedArray> array;  // none if the trace does not hold it
};

// Visits them one at a time, with a call's input before its result. Throws Error if the communicator is not there.
void for_each_buffer(const CheckedRun& run, const BufferChoice& choice, const DataReader& read_data,
                     const std::function<void(ChosenBuffer)>& visit);

// Narrows a finding's buffers to the one that it is about, wherever the choice leaves that open.
[[nodiscard]] BufferChoice narrowed_to_culprit(const Trace& trace, BufferChoice choice);

}  // namespace lockstep
