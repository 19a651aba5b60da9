#include "capture/mpi/probes.hpp"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "capture/front/kept_errno.hpp"

namespace lockstep::capture {
namespace {

struct AddressRange {
    uintptr_t begin = 0;
    uintptr_t end = 0;

    [[nodiscard]] bool holds(uintptr_t first, size_t bytes) const { return first >= begin && first + bytes <= end; }
};

// The part of the thread's stack that its callers are using. It is empty on a stack of the program's own making.
AddressRange callers_stack() {
    static thread_local const AddressRange whole = [] {
        const KeptErrno kept;
        pthread_attr_t attributes;
        void* lowest = nullptr;
        size_t bytes = 0;
        if (pthread_getattr_np(pthread_self(), &attributes) != 0) return AddressRange{};
        pthread_attr_getstack(&attributes, &lowest, &bytes);
        pthread_attr_destroy(&attributes);
        return AddressRange{to_word(lowest), to_word(lowest) + bytes};
    }();
    const uintptr_t here = to_word(__builtin_frame_address(0));
    return whole.holds(here, 0) ? AddressRange{here, whole.end} : AddressRange{};
}

}  // namespace

bool is_still_readable(const void* address, size_t bytes) {
    // What lies between the program's headers and the end of its first heap is never unmapped.
    static const uintptr_t program = getauxval(AT_PHDR);
    return AddressRange{program, to_word(sbrk(0))}.holds(to_word(address), bytes) ||
           callers_stack().holds(to_word(address), bytes) || is_readable(address, bytes);
}

// The kernel reads the new signal mask before it finds that the request makes no sense, so nothing changes. Unlike
// mincore this knows of guard pages, and unlike process_vm_readv no sandbox forbids it.
bool is_readable(const void* address, size_t bytes) {
    constexpr int no_such_request = -1;
    const KeptErrno kept;
    const auto begin = reinterpret_cast<uintptr_t>(address);
    if (begin < smallest_page || begin + bytes < begin) return false;
    for (uintptr_t at = begin / sizeof(uint64_t) * sizeof(uint64_t); at < begin + bytes;
         at = (at / smallest_page + 1) * smallest_page) {
        if (syscall(SYS_rt_sigprocmask, no_such_request, at, nullptr, sizeof(uint64_t)) != 0 && errno == EFAULT)
            return false;
    }
    return true;
}

#ifdef OPEN_MPI

// A handle points to an object that starts with the address of its class, or in a debug build has it second. Freeing
// the object overwrites that.
bool may_be_handle(HandleKind kind, Word handle) {
    static const std::array classes{host->mpi_symbol("ompi_communicator_t_class"),
                                    host->mpi_symbol("ompi_datatype_t_class"), host->mpi_symbol("ompi_group_t_class"),
                                    host->mpi_symbol("ompi_op_t_class")};
    static const void* const class_of_predefined_types = host->mpi_symbol("opal_datatype_t_class");
    const auto* const words = from_word<const void* const*>(handle);
    if (handle % alignof(void*) != 0 || !is_readable(words, 2 * sizeof *words)) return false;
    const auto is_of = [&](const void* wanted) {
        return wanted == nullptr || words[0] == wanted || words[1] == wanted;
    };
    return is_of(classes[static_cast<size_t>(kind)]) ||
           (kind == HandleKind::datatype && is_of(class_of_predefined_types));
}

#else

namespace {

// MPICH's handle has the bits of its kind, as in the null handle, and an index. MPICH checks the index only in the
// tables that grow, which the two highest bits stand for; its other tables are small.
bool may_be_handle_of_mpich(HandleKind kind, uint32_t bits) {
    constexpr std::array<uint32_t, 4> null_handles{0x04000000, 0x0c000000, 0x08000000, 0x18000000};
    constexpr uint32_t kind_bits = 0x3c000000;
    constexpr uint32_t growing_table = 0xc0000000;
    constexpr uint32_t high_index_bits = 0x03ff0000;
    return (bits & kind_bits) == null_handles[static_cast<size_t>(kind)] &&
           ((bits & growing_table) == growing_table || (bits & high_index_bits) == 0);
}

}  // namespace

#ifdef LOCKSTEP_STANDARD_ABI

// The standard numbers the predefined handles and leaves the others to the library. In those that descend from MPICH,
// a handle points to an object that starts with MPICH's own handle.
bool may_be_handle(HandleKind kind, Word handle) {
    constexpr Word datatype_numbers = 0x200, operation_numbers = 0x20;
    static const std::array<std::pair<Word, Word>, 4> predefined{{
        {to_word(MPI_COMM_NULL), to_word(MPI_COMM_SELF)},
        {to_word(MPI_DATATYPE_NULL), to_word(MPI_DATATYPE_NULL) + datatype_numbers - 1},
        {to_word(MPI_GROUP_NULL), to_word(MPI_GROUP_EMPTY)},
        {to_word(MPI_OP_NULL), to_word(MPI_OP_NULL) + operation_numbers - 1},
    }};
    static const bool descends_from_mpich = host->mpi_symbol("MPII_Comm_get_attr") != nullptr;
    const auto [first, last] = predefined[static_cast<size_t>(kind)];
    if (handle < smallest_page) return handle >= first && handle <= last;
    if (!descends_from_mpich) return true;
    const auto* const object = from_word<const uint32_t*>(handle);
    return handle % alignof(uint32_t) == 0 && is_readable(object, sizeof *object) &&
           may_be_handle_of_mpich(kind, *object);
}

#else

bool may_be_handle(HandleKind kind, Word handle) { return may_be_handle_of_mpich(kind, static_cast<uint32_t>(handle)); }

#endif
#endif

}  // namespace lockstep::capture
