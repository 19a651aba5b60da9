#pragma once

#include <cstddef>

#include "capture/mpi/hook_table.hpp"

// The tracer reads a call's handles before it stores the call. MPI would crash on one that was never set or has been
// freed, and the trace would lack the call at fault. These tests cannot crash, and are for handles seen the first time.
namespace lockstep::capture {

inline constexpr uintptr_t smallest_page = 4096;

// It takes a system call for each page.
[[nodiscard]] bool is_readable(const void* address, size_t bytes);
// The same for memory that was readable before, which seldom takes a system call.
[[nodiscard]] bool is_still_readable(const void* address, size_t bytes);

enum class HandleKind : uint8_t { communicator, datatype, group, operation };

// False only if the word is certainly no handle of this kind. The null handles, such as MPI_COMM_NULL, pass.
[[nodiscard]] bool may_be_handle(HandleKind kind, Word handle);

}  // namespace lockstep::capture
