#include "capture/repair/corrected.hpp"

#include <dlfcn.h>

#include <cstring>
#include <memory>
#include <string>

#include "lockstep/collectives/binding.h"
#include "model/error.hpp"

#define CORRECTED(name) reinterpret_cast<decltype(&(name))>(corrected_function(#name))

namespace lockstep::capture::repair {
namespace {

void* corrected_function(const char* name) {
    static void* const library = [] {
        // This code is part of a back end, which lies one folder below the libraries.
        Dl_info self{};
        dladdr(reinterpret_cast<void*>(&has_corrected_dtype), &self);
        const std::string back_end = self.dli_fname;
        const std::string path = back_end.substr(0, back_end.rfind('/')) + "/../liblockstep_collectives.so";
        void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
        if (handle == nullptr) throw Error{std::string{"cannot load the corrected collectives: "} + dlerror()};
        return handle;
    }();
    return dlsym(library, name);
}

void check(lockstep_status status) {
    if (status != LOCKSTEP_OK) throw Error{CORRECTED(lockstep_last_error)()};
}

DLTensor vector_at(const void* data, int64_t& length, Dtype dtype, Device device = {}) {
    constexpr uint8_t codes_by_kind[] = {kDLOpaqueHandle, LOCKSTEP_DLPACK_BOOL, kDLInt, kDLUInt, kDLFloat, kDLComplex};
    const uint8_t code =
        dtype == Dtype::bfloat16 ? uint8_t{kDLBfloat} : codes_by_kind[static_cast<int>(info(dtype).kind)];
    const bool on_gpu = device.memory == Memory::cuda;
    return {.data = const_cast<void*>(data),
            .device = on_gpu ? DLDevice{kDLCUDA, std::max<int>(device.ordinal, 0)} : DLDevice{kDLCPU, 0},
            .ndim = 1,
            .dtype = {code, static_cast<uint8_t>(8 * info(dtype).bytes), 1},
            .shape = &length};
}

lockstep_op op_of(ReduceOp op) {
    return static_cast<lockstep_op>(LOCKSTEP_SUM + static_cast<int>(op) - static_cast<int>(ReduceOp::sum));
}

auto borrow(uintptr_t comm) {
    lockstep_group* group = nullptr;
    check(CORRECTED(lockstep_group_of_handle)(comm, &group));
    return std::unique_ptr<lockstep_group, void (*)(lockstep_group*)>{group, CORRECTED(lockstep_group_free)};
}

}  // namespace

bool has_corrected_dtype(Dtype dtype) {
    switch (info(dtype).kind) {
        case NumberKind::none: return false;
        case NumberKind::floating: return info(dtype).bytes >= 2 && info(dtype).bytes <= 8;
        case NumberKind::complex: return dtype == Dtype::complex64 || dtype == Dtype::complex128;
        default: return info(dtype).bytes <= 8;
    }
}

bool has_corrected_reduction(Dtype dtype, ReduceOp op) {
    const ReduceOp last = info(dtype).kind == NumberKind::complex ? ReduceOp::prod : ReduceOp::max;
    return has_corrected_dtype(dtype) && op >= ReduceOp::sum && op <= last;
}

void copy_bytes(void* to, Device to_device, const void* from, Device from_device, int64_t bytes) {
    if (bytes == 0) return;
    if (to_device.memory != Memory::cuda && from_device.memory != Memory::cuda) {
        std::memcpy(to, from, bytes);
        return;
    }
    const DLTensor source = vector_at(from, bytes, Dtype::uint8, from_device);
    const DLTensor target = vector_at(to, bytes, Dtype::uint8, to_device);
    check(CORRECTED(lockstep_tensor_copy)(&source, &target, nullptr));
}

void reduce_in_chunks(const DenseReduction& reduction) {
    int64_t length = reduction.elements;
    const DLTensor input = vector_at(reduction.input, length, reduction.dtype);
    const DLTensor result = vector_at(reduction.result, length, reduction.dtype);
    const auto group = borrow(reduction.comm);
    const lockstep_op op = op_of(reduction.op);
    check(reduction.root == no_root ? CORRECTED(lockstep_all_reduce)(group.get(), &input, &result, op, nullptr)
                                    : CORRECTED(lockstep_reduce)(group.get(), &input, &result, op,
                                                                 lockstep_group_rank(reduction.root), nullptr));
}

void reduce_padded(const DenseReduction& reduction) {
    int64_t length = reduction.elements;
    const DLTensor input = vector_at(reduction.input, length, reduction.dtype);
    lockstep_output longest{};
    check(CORRECTED(lockstep_all_reduce_ragged)(borrow(reduction.comm).get(), &input, &longest, op_of(reduction.op),
                                                nullptr));
    if (reduction.result != nullptr) {
        std::memcpy(reduction.result, longest.result->dl_tensor.data, length * info(reduction.dtype).bytes);
    }
    longest.result->deleter(longest.result);
}

}  // namespace lockstep::capture::repair
