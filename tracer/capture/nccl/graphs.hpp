#pragma once

#include "capture/nccl/queueing.hpp"

// A call on a stream that CUDA is capturing does not run. It goes into a graph, and runs at each replay of that.
namespace lockstep::nccl {

[[nodiscard]] bool is_capturing(Stream* stream);

// For the hook of a collective: whether the call goes into a graph. It sees to it that replays are recorded, or else a
// gap.
[[nodiscard]] bool goes_into_graph(const HookedCall& call, Stream* stream);

// Nobody knows how often it will run. It is left as `released`, which stops the pairing on its route.
void note_captured(const PostedMessage& message);

enum class Unseen : uint8_t { without_plugin, made_of_messages, before_api_events };
void note_unseen_replays(Unseen why);

}  // namespace lockstep::nccl
