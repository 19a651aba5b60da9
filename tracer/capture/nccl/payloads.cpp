#include "capture/nccl/payloads.hpp"

#include <memory>
#include <utility>
#include <vector>

#include "rules/geometry.hpp"

namespace lockstep::nccl {
namespace {

struct Noted {
    capture::Call call;
    Arguments given;
    Stream* stream = nullptr;
    int32_t members = 0;
    Sides sides;
    Payload payload;
    bool input_is_read = false;

    // `buffer` receives the description that the region points to.
    [[nodiscard]] capture::Region region(Side side, Buffer& buffer) const {
        const void* const address = side == Side::send ? given.send : given.recv;
        if (!(side == Side::send ? sides.send : sides.recv) || address == nullptr) return {};
        buffer = {.count = static_cast<int64_t>(given.count),
                  .type = basic_datatype(given.dtype),
                  .device = recorder().device_of(address)};
        return {
            .address = address, .buffer = &buffer, .peers = per_peer(given.op, side) ? members : 0, .stream = stream};
    }
};

// A plain pointer, which stays valid while a thread's destructors make their last calls.
thread_local std::vector<Noted>* noted = nullptr;

Sides sides_with_data(Op op, bool is_root) {
    if (op == Op::bcast) return {.send = is_root, .recv = !is_root};
    return significant_sides(op, is_root ? Role::root : Role::peer, /*in_place=*/false);
}

}  // namespace

void note_buffers(capture::Call call, const NcclComm& comm, const Arguments& given, Stream* stream) {
    if (!call || recorder().settings().payload == capture::PayloadMode::none) return;
    if (noted == nullptr) noted = new std::vector<Noted>;
    noted->push_back({call, given, stream, comm.size, sides_with_data(given.op, given.root == comm.rank)});
}

void read_inputs() {
    if (noted == nullptr) return;
    for (Noted& each : *noted) {
        Buffer buffer;
        if (!std::exchange(each.input_is_read, true))
            recorder().record_input(each.call, each.payload, each.region(Side::send, buffer));
    }
}

void read_outputs(Result result) {
    const std::unique_ptr<std::vector<Noted>> ended{std::exchange(noted, nullptr)};
    if (!ended) return;
    for (Noted& each : *ended) {
        Buffer buffer;
        // A nonblocking communicator has yet to launch its kernel, which ours would then precede. A group that
        // was only simulated has had no inputs read.
        const bool has_launched = result == Result::success && each.input_is_read;
        const capture::Region output = has_launched ? each.region(Side::recv, buffer) : capture::Region{};
        recorder().record_output(each.call, each.payload, output, {});
    }
}

}  // namespace lockstep::nccl
