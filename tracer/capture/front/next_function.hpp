#pragma once

#include <dlfcn.h>

#include <atomic>

namespace lockstep::capture {

// The C library's function behind a hook. Signal handlers call such hooks, and dlsym is not safe there, so get it in a
// constructor first. Another library's constructor may call the hook even earlier.
template <typename Signature>
class NextFunction {
public:
    explicit constexpr NextFunction(const char* name) : name_{name} {}
    Signature* get() {
        if (function_ == nullptr) function_ = reinterpret_cast<Signature*>(dlsym(RTLD_NEXT, name_));
        return function_;
    }

private:
    const char* name_;
    std::atomic<Signature*> function_ = nullptr;
};

}  // namespace lockstep::capture
