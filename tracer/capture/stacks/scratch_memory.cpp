#include "capture/stacks/scratch_memory.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <new>

#include "capture/front/kept_errno.hpp"
#include "capture/stacks/machine.hpp"

namespace lockstep::capture {
namespace {

constexpr size_t stack_bytes = size_t{256} << 10;

constinit thread_local ScratchMemory* in_use __attribute__((tls_model("initial-exec"))) = nullptr;

struct Task {
    void (*function)(const void*);
    const void* argument;
};

void perform(void* task) noexcept try {
    static_cast<Task*>(task)->function(static_cast<Task*>(task)->argument);
} catch (const std::exception&) {
    // The job goes on, or ends, without this stack.
}

}  // namespace

// MPI libraries patch mmap and munmap with code that takes locks, so these call the kernel directly.
ScratchMemory::ScratchMemory(size_t bytes) noexcept : bytes_{bytes}, used_{stack_bytes} {
    const KeptErrno kept;
    const long address = syscall(SYS_mmap, 0L, bytes_, long{PROT_READ | PROT_WRITE},
                                 long{MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE}, -1L, 0L);
    if (address == -1) return;
    start_ = reinterpret_cast<char*>(address);
    syscall(SYS_madvise, start_, bytes_, MADV_NOHUGEPAGE);
}

ScratchMemory::~ScratchMemory() {
    if (start_ != nullptr) syscall(SYS_munmap, start_, bytes_);
}

void ScratchMemory::run(void (*function)(const void*), const void* argument) noexcept {
    if (start_ == nullptr || in_use != nullptr) return;
    const KeptErrno kept;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    in_use = this;
    Task task{function, argument};
    call_on_stack(perform, &task, start_ + stack_bytes);
    in_use = nullptr;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void* ScratchMemory::take(size_t bytes) noexcept {
    constexpr size_t alignment = alignof(std::max_align_t);
    if (bytes >= bytes_ - used_) return nullptr;
    void* const taken = start_ + used_;
    used_ += (bytes / alignment + 1) * alignment;
    return taken;
}

bool ScratchMemory::holds(const void* address) const noexcept {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start_) < bytes_;
}

}  // namespace lockstep::capture

// liblockstep.so does not export these, so they serve only its own code.
void* operator new(size_t bytes) {
    using lockstep::capture::in_use;
    void* const memory = in_use != nullptr ? in_use->take(bytes) : std::malloc(bytes > 0 ? bytes : 1);
    if (memory == nullptr) throw std::bad_alloc{};
    return memory;
}

void operator delete(void* memory) noexcept {
    using lockstep::capture::in_use;
    if (in_use == nullptr || !in_use->holds(memory)) std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
