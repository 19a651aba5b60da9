#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/message.hpp"

// The body of a record of consecutive messages. Each tells how it differs from the last one with its context, which
// takes about ten bytes in a loop.
namespace lockstep::spool {

struct MessageBatch {
    Series series = Series::mpi;
    MessageNumber first = 0;
    std::vector<Message> messages;
};

[[nodiscard]] std::string encode_batch(Series series, MessageNumber first, std::span<const Message> messages);
// Throws Damage.
[[nodiscard]] MessageBatch decode_batch(std::string_view body);

}  // namespace lockstep::spool
