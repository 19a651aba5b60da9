#pragma once

#include <cstddef>

// Memory between pages that cannot be touched. A job that runs over the end of a buffer then crashes at the fence, and
// does not wipe out the record of the call that did it.
namespace lockstep::spool {

// Plain memory, over which a file may be mapped. The alignment is a power of two. Throws Failure.
[[nodiscard]] void* map_fenced(size_t bytes, size_t alignment = 1);
void unmap_fenced(void* memory, size_t bytes) noexcept;

}  // namespace lockstep::spool
