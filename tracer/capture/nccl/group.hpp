#pragma once

#include "capture/nccl/communicators.hpp"
#include "capture/nccl/queueing.hpp"

// Between ncclGroupStart and ncclGroupEnd nothing runs, so a call there ends with its group.
namespace lockstep::nccl {

[[nodiscard]] bool in_group();
void start_group();
// Just before ncclGroupEnd.
void prepare_group_end();
// `result` is that of ncclGroupEnd.
void end_group(Result result, const void* caller);

void end_with_group(const QueuedCall& call);
// Each takes what NCCL returned for the call itself.
void end_call(const QueuedCall& call, Result result, const void* caller);
void end_posted(const QueuedMessage& message, Result result, const void* caller);
void end_creation(const Creation& creation, Result result);

// While it lives, the hang report shows this thread as blocked in the function.
class Waiting {
public:
    Waiting(const char* function, const void* caller, bool recorded);
    ~Waiting();
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;

private:
    bool recorded_;
};

[[nodiscard]] bool group_creates_communicators();

}  // namespace lockstep::nccl
