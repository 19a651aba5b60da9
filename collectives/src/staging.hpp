#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "gpu.hpp"
#include "memory.hpp"
#include "transport.hpp"

// Brings boxes of strided host or GPU tensors to and from the "wire": dense memory that the transport can read. That is
// GPU memory for a CUDA-aware MPI, pinned memory for GPU tensors otherwise, and else ordinary memory. A box that is
// already dense there is used where it lies.
namespace lockstep::collectives {

class Stage;

// The buffers of one step.
class StepBuffers {
public:
    // Each adds one message to `sends` or `receives`, and returns it to be addressed.
    Message& send(const TensorView& input);
    // What arrives is stored in `output` when the step ends. `apart` keeps it out of that memory until then.
    Message& receive(const TensorView& output, bool apart = false);
    // A copy of the input, for the transport to overwrite. It is in `receives`, and is stored unless output is absent.
    Message& update(const TensorView& input, const TensorView& output);

    std::vector<Message> sends;
    std::vector<Message> receives;

private:
    friend class Stage;
    struct Due {
        TensorView wire;
        TensorView output;
    };

    [[nodiscard]] TensorView take_wire_for(const TensorView& box);

    Stage* stage_ = nullptr;
    Scratch scratch_;
    int64_t used_bytes_ = 0;
    std::vector<Due> due_;
    void* event_ = nullptr;  // follows the last GPU work on these buffers
};

struct Steps {
    int64_t count = 0;
    int64_t slot_bytes = 0;  // the sum of padded_bytes over one step's boxes
    std::function<void(int64_t step, StepBuffers& buffers)> prepare;
    std::function<void(StepBuffers& buffers)> communicate;
    // If given, it runs only once the next step has begun to communicate.
    std::function<void(StepBuffers& buffers)> complete;
};

[[nodiscard]] constexpr int64_t padded_bytes(int64_t bytes) { return (bytes + 63) / 64 * 64; }

class Stage {
public:
    // Boxes come from memory of the same kind as these two. Either may be absent.
    Stage(const TensorView& input, const TensorView& output, bool transport_reads_gpu_memory, void* stream);
    Stage(const Stage&) = delete;
    Stage& operator=(const Stage&) = delete;
    ~Stage();

    // With GPU tensors, the next step is packed and the previous one unpacked while this one communicates.
    void run(const Steps& steps);

    // These work on wire memory, and are complete when they return.
    [[nodiscard]] Scratch wire_scratch(int64_t bytes) const;
    void copy_wire(void* to, const void* from, int64_t bytes) const;
    void combine(const CombinePlan& plan) const;

private:
    friend class StepBuffers;

    [[nodiscard]] bool usable_as_wire(const TensorView& box) const;
    [[nodiscard]] TensorView bounce_for(const TensorView& box);
    void load(const TensorView& box, const TensorView& wire, const StepBuffers& buffers);
    void store(const TensorView& wire, const TensorView& box);
    void mark(StepBuffers& buffers);
    void settle(const StepBuffers& buffers) const;

    std::optional<DeviceScope> device_;
    int ordinal_ = 0;
    Memory wire_memory_ = Memory::host;
    void* stream_;
    int64_t slot_bytes_ = 0;
    Scratch bounce_;  // GPU memory between a strided box and the pinned wire; the stream orders its uses
    std::array<StepBuffers, 3> step_buffers_;
};

// Copies `rows` rows between tensors on one device. An empty list stands for the rows 0, 1, 2 and so on.
void copy_rows(const TensorView& from, std::span<const int64_t> from_rows, const TensorView& to,
               std::span<const int64_t> to_rows, void* stream);

// Sets every element to the one at `element`, which is on the host.
void fill(const TensorView& tensor, const void* element, void* stream);

// A contiguous copy on the same device.
[[nodiscard]] Tensor clone(const TensorView& tensor, void* stream);

}  // namespace lockstep::collectives
