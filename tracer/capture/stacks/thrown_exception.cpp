#include "capture/stacks/thrown_exception.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <exception>
#include <typeinfo>

#include "capture/stacks/failures.hpp"

namespace lockstep::capture {
namespace {

// A std::exception_ptr, which is returned as any class with a destructor is. The process ends, so it is never released.
struct ExceptionPointer {
    void* object;
    ~ExceptionPointer() {}  // NOLINT(modernize-use-equals-default)
};

const std::type_info* (*current_type)() = nullptr;
ExceptionPointer (*current_exception)() = nullptr;

}  // namespace

void find_cxx_library() {
    void* const library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) return;
    current_exception = reinterpret_cast<decltype(current_exception)>(dlsym(library, "_ZSt17current_exceptionv"));
    if (current_exception == nullptr) return;
    current_type = reinterpret_cast<decltype(current_type)>(dlsym(library, "__cxa_current_exception_type"));
}

std::optional<ThrownException> uncaught_exception(Unwinder& unwinder, std::span<const NativeFrame> frames) {
    // std::terminate takes several of the library's frames. A thread's start, the only other way to be called by it,
    // takes one.
    const auto in_library = [&](const NativeFrame& inner, const NativeFrame& outer) {
        return inner.module == outer.module && unwinder.lies_in(inner, reinterpret_cast<const void*>(current_type));
    };
    const auto terminate = std::ranges::adjacent_find(frames, in_library);
    if (terminate == frames.end()) return std::nullopt;
    const std::type_info* const type = current_type();
    if (type == nullptr) return std::nullopt;
    ThrownException thrown{.mangled_type = type->name(), .frames = {terminate, frames.end()}};
    void* object = current_exception().object;
    if (object != nullptr && typeid(std::exception).__do_catch(type, &object, 1)) {
        const char* const text = static_cast<const std::exception*>(object)->what();
        thrown.text = unwinder.memory().text(reinterpret_cast<uintptr_t>(text), longest_failure_text);
    }
    return thrown;
}

}  // namespace lockstep::capture
