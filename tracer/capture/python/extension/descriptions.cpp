#include "descriptions.hpp"

#include <algorithm>
#include <cctype>
#include <stdexcept>

#include "subjects.hpp"

namespace lockstep::python {
namespace {

// Each list is in the order of its enumeration.
constexpr const char* memory_names[] = {"unknown", "host", "pinned", "managed", "cuda"};
constexpr const char* form_names[] = {"blocking", "nonblocking", "persistent_init"};
constexpr const char* api_names[] = {"mpi", "torch", "nccl", "corrected", "horovod", "xla"};
constexpr const char* refusal_names[] = {"", "count_overflow", "invalid_argument"};
constexpr const char* error_class_names[] = {"", "truncated", "argument", "op", "comm", "other"};
constexpr const char* observation_names[] = {"group_made", "no_gradient"};
constexpr const char* wait_kind_names[] = {"receive", "send", "collective"};

template <typename Enum>
Enum enumerator(std::span<const char* const> names, PyObject* name) {
    const std::string text = text_of(name);
    const auto found = std::ranges::find(names, text);
    if (found == names.end()) throw std::invalid_argument{"unknown name '" + text + "'"};
    return static_cast<Enum>(found - names.begin());
}

Dtype dtype_from(PyObject* name) { return dtype_named(text_of(name)).value_or(Dtype::unknown); }

ReduceOp reduce_op_from(PyObject* name) {
    const std::string text = text_of(name);
    for (size_t number = 0; number < reduce_op_count; ++number) {
        if (reduce_op_name(static_cast<ReduceOp>(number)) == text) return static_cast<ReduceOp>(number);
    }
    return ReduceOp::user;
}

PyObject* tuple_of(std::span<const int64_t> integers) {
    Owned tuple{checked(PyTuple_New(std::ssize(integers)))};
    for (Py_ssize_t index = 0; index < std::ssize(integers); ++index)
        PyTuple_SetItem(tuple.get(), index, PyLong_FromLongLong(integers[static_cast<size_t>(index)]));
    return tuple.release();
}

PyObject* side_of(const std::optional<Buffer>& buffer) {
    if (!buffer) return none();
    const Tensor& array = *buffer->tensor;
    std::vector<int64_t> counts;
    for (int32_t peer = 0; buffer->blocks && peer < buffer->blocks->peers(); ++peer)
        counts.push_back(buffer->blocks->at(peer).count);
    const std::string dtype{info(array.dtype).name};
    return Py_BuildValue("(sNN(NNsN(si)))", dtype.c_str(), buffer->blocks ? none() : PyLong_FromLongLong(buffer->count),
                         buffer->blocks ? tuple_of(counts) : none(), tuple_of(array.shape), tuple_of(array.strides),
                         dtype.c_str(), PyBool_FromLong(array.raw_memory), memory_name(buffer->device.memory),
                         int{buffer->device.ordinal});
}

}  // namespace

std::shared_ptr<const PeerBlocks> adjoining_blocks(std::span<const int64_t> counts) {
    auto blocks = std::make_shared<PeerBlocks>();
    int64_t displacement = 0;
    for (const int64_t count : counts) {
        blocks->append({count, displacement});
        displacement += count;
    }
    return blocks;
}

PyObject* description_of(const Fingerprint& call) {
    std::string op{info(call.op).name};
    op.front() = static_cast<char>(std::tolower(op.front()));
    return Py_BuildValue("(NssNNNNNNNsN)", python_text(op), api_names[static_cast<size_t>(call.api)],
                         form_names[static_cast<size_t>(call.form)], side_of(call.send), side_of(call.recv),
                         python_text(reduce_op_name(call.reduce_op)),
                         call.root == no_root ? none() : PyLong_FromLong(call.root), PyBool_FromLong(call.in_place),
                         PyBool_FromLong(call.object), PyBool_FromLong(call.only_enqueued),
                         refusal_names[static_cast<size_t>(call.refusal)], python_text(call.settings));
}

Tensor tensor_from(PyObject* array) {
    const Items items{array};
    return {.shape = integers_of(items[0]),
            .strides = integers_of(items[1]),
            .dtype = dtype_from(items[2]),
            .raw_memory = truth_of(items[3]),
            .name = text_of(items[5])};
}

Device device_from(PyObject* array) {
    const Items device{Items{array}[4]};
    return {enumerator<Memory>(memory_names, device[0]), static_cast<int16_t>(integer_of(device[1]))};
}

Buffer buffer_from(PyObject* side) {
    const Items items{side};
    Buffer buffer{.type = basic_datatype(dtype_from(items[0]))};
    if (items[1] != Py_None) buffer.count = integer_of(items[1]);
    if (items[2] != Py_None) buffer.blocks = adjoining_blocks(integers_of(items[2]));
    if (items[3] != Py_None) {
        buffer.tensor = std::make_shared<const Tensor>(tensor_from(items[3]));
        buffer.device = device_from(items[3]);
    }
    return buffer;
}

Fingerprint fingerprint_from(PyObject* description) {
    const Items items{description};
    Fingerprint call{.op = op_named(text_of(items[0])).value_or(Op::unknown),
                     .form = enumerator<Form>(form_names, items[2]),
                     .api = api_from(items[1]),
                     .reduce_op = reduce_op_from(items[5]),
                     .refusal = enumerator<Refusal>(refusal_names, items[10]),
                     .in_place = truth_of(items[7]),
                     .object = truth_of(items[8]),
                     .ragged = truth_of(items[13]),
                     .only_enqueued = truth_of(items[9]),
                     .settings = text_of(items[11]),
                     .subject = subject_in(items[12]).subject};
    if (items[3] != Py_None) call.send = buffer_from(items[3]);
    if (items[4] != Py_None) call.recv = buffer_from(items[4]);
    if (items[6] != Py_None) call.root = static_cast<int32_t>(integer_of(items[6]));
    return call;
}

CallError error_from(PyObject* failure) {
    const Items items{failure};
    return {.error_class = enumerator<ErrorClass>(error_class_names, items[0]),
            .code = static_cast<int32_t>(integer_of(items[2])),
            .text = text_of(items[1])};
}

Site site_from(PyObject* frame) {
    const Items items{frame};
    return {
        .file = text_of(items[0]), .line = static_cast<int32_t>(integer_of(items[1])), .function = text_of(items[2])};
}

Api api_from(PyObject* name) { return enumerator<Api>(api_names, name); }

GapKind gap_kind_from(PyObject* name) { return text_of(name) == "detail" ? GapKind::detail : GapKind::untraced; }

ObservationKind observation_kind_from(PyObject* name) { return enumerator<ObservationKind>(observation_names, name); }

WaitKind wait_kind_from(PyObject* name) { return enumerator<WaitKind>(wait_kind_names, name); }

const char* memory_name(Memory memory) { return memory_names[static_cast<size_t>(memory)]; }

}  // namespace lockstep::python
