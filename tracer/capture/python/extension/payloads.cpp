#include "payloads.hpp"

#include "capture/payload/training.hpp"
#include "descriptions.hpp"

namespace lockstep::python {
namespace {

using namespace capture;

// From an Extent. `buffer` receives the description that the region points to.
Region region_from(PyObject* extent, Buffer& buffer) {
    if (extent == Py_None) return {};
    const Items items{extent};
    Region region{.address = address_of(items[0]), .buffer = &buffer, .peers = int32_of(items[2])};
    buffer = buffer_from(items[1]);
    if (items[3] == Py_None) {
        buffer.device = {Memory::host};
    } else {
        buffer.device = recorder().device_of(region.address);
        region.stream = reinterpret_cast<void*>(integer_of(items[3]));
    }
    return region;
}

Values values_from(PyObject* address_and_bytes, Dtype dtype) {
    const Items items{address_and_bytes};
    return {address_of(items[0]), static_cast<uint64_t>(integer_of(items[1])), dtype};
}

Training training_from(PyObject* given) {
    const Items items{given};
    const Items names{items[0]}, ends{items[1]}, parameters{items[2]}, shapes{items[5]}, strides{items[6]};
    Training training{.scaled = truth_of(items[3])};
    for (Py_ssize_t index = 0; index < ends.size(); ++index)
        training.parts.push_back({text_of(names[index]), static_cast<uint64_t>(integer_of(ends[index])),
                                  integers_of(shapes[index]), integers_of(strides[index])});
    for (Py_ssize_t index = 0; index < parameters.size(); ++index)
        training.parameters.push_back(values_from(parameters[index], Dtype::byte));
    if (items[4] != Py_None) training.loss = values_from(items[4], Dtype::float32);
    return training;
}

}  // namespace

PyObject* record_input(Arguments arguments) {
    auto& [call, payload] = value_in<Entered>(arguments[0]);
    Buffer buffer;
    Region input = region_from(arguments[1], buffer);
    const Training training = training_from(arguments[2]);
    input.training = &training;
    recorder().record_input(call, payload, input);
    return none();
}

PyObject* record_output(Arguments arguments) {
    auto& [call, payload] = value_in<Entered>(arguments[0]);
    Buffer buffer;
    recorder().record_output(call, payload, region_from(arguments[1], buffer), {});
    return none();
}

}  // namespace lockstep::python
