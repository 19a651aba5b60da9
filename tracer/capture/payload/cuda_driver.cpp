#include "capture/payload/cuda_driver.hpp"

#include <dlfcn.h>

#include <cstdint>
#include <string>

#include "model/error.hpp"

namespace lockstep::capture::cuda {
namespace {

template <typename Function>
void bind(void* library, const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    if (function != nullptr) return;
    dlerror();
    throw Error{std::string{"the CUDA driver has no "} + name};
}

Driver find_driver() {
    void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) throw Error{"the job has not loaded the CUDA driver"};
    Driver found;
#define LOCKSTEP_BIND(member, symbol, ...) bind(library, #symbol, found.member);
    LOCKSTEP_CUDA_FUNCTIONS(LOCKSTEP_BIND)
#undef LOCKSTEP_BIND
    return found;
}

// Null unless the job is using it.
Context* primary_context(int ordinal) {
    DeviceHandle device = 0;
    unsigned flags = 0;
    int active = 0;
    Context* context = nullptr;
    driver().require(driver().device(&device, ordinal));
    driver().require(driver().primary_state(device, &flags, &active));
    if (active == 0) return nullptr;
    driver().require(driver().retain_primary(&context, device));
    driver().release_primary(device);
    return context;
}

}  // namespace

void Driver::require(Result result) const {
    if (result == Result::success) return;
    const char* text = nullptr;
    error_text(result, &text);
    throw Error{"CUDA says: " + (text != nullptr ? text : "error " + std::to_string(static_cast<int>(result)))};
}

const Driver& driver() {
    static const Driver found = find_driver();
    return found;
}

StreamContext::StreamContext(Stream* stream, int ordinal) {
    Context* own = nullptr;
    if (driver().context_of(stream, &own) == Result::success && enter(own, ordinal)) return;
    // NCCL and PyTorch make the buffer's device current before they use a default stream.
    if (reinterpret_cast<uintptr_t>(stream) <= last_default_stream && ordinal >= 0)
        enter(primary_context(ordinal), ordinal);
}

bool StreamContext::enter(Context* context, int ordinal) {
    DeviceHandle wanted = 0;
    DeviceHandle actual = 0;
    if (context == nullptr || driver().push(context) != Result::success) return false;
    if (ordinal < 0 || (driver().device(&wanted, ordinal) == Result::success &&
                        driver().current_device(&actual) == Result::success && wanted == actual)) {
        context_ = context;
    } else {
        driver().pop(&context);
    }
    return context_ != nullptr;
}

StreamContext::~StreamContext() {
    if (context_ != nullptr) driver().pop(&context_);
}

unsigned long long StreamContext::id() const {
    unsigned long long id = 0;
    driver().require(driver().context_id(context_, &id));
    return id;
}

}  // namespace lockstep::capture::cuda
