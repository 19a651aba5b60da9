// The program that outlives a rank and copies its spool from the host's memory to the file. The rank starts it, in a
// session of its own and with every signal blocked. See spool/relay.hpp.
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "spool/copier.hpp"
#include "spool/unseen_child.hpp"

namespace {

using namespace lockstep::spool;

constexpr int memory_descriptor = first_passed_descriptor;
constexpr int file_descriptor = first_passed_descriptor + 1;
// All that is lost if a scheduler kills this together with its rank.
constexpr int64_t round_ns = 20'000'000;

// A launcher waits for the job's pipes and sockets to close, and the rank may be pinned to a core that it keeps busy.
void let_go_of_the_job() {
    bool closed = false;
#ifdef SYS_close_range
    closed = syscall(SYS_close_range, file_descriptor + 1, ~0U, 0) == 0;
#endif
    constexpr int highest_likely = 1 << 16;
    for (int descriptor = file_descriptor + 1; !closed && descriptor < highest_likely; ++descriptor) close(descriptor);
    [[maybe_unused]] const int moved = chdir("/");
    cpu_set_t every_core;
    std::memset(&every_core, 0xff, sizeof every_core);
    sched_setaffinity(0, sizeof every_core, &every_core);
}

RelayMemory* map_memory() {
    struct stat status {};
    if (fstat(memory_descriptor, &status) != 0 || status.st_size != sizeof(RelayMemory)) return nullptr;
    void* const memory = mmap(nullptr, sizeof(RelayMemory), PROT_READ | PROT_WRITE, MAP_SHARED, memory_descriptor, 0);
    return memory != MAP_FAILED ? static_cast<RelayMemory*>(memory) : nullptr;
}

// The rank's lock goes with its mapping, which no thread can store to after that.
bool rank_is_gone() {
    struct flock lock {
        .l_type = F_RDLCK, .l_whence = SEEK_SET
    };
    return fcntl(memory_descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

}  // namespace

int main() {
    RelayMemory* const memory = map_memory();
    if (memory == nullptr) {
        std::fputs("lockstep-copier is started by a traced process, and is of no use alone\n", stderr);
        return 2;
    }
    let_go_of_the_job();
    Copier copier{*memory};
    while (!memory->finished && !rank_is_gone()) {
        const uint32_t heard = memory->bell.rings();
        memory->copier_seen_ns = monotonic_ns();
        copier.keep_up(file_descriptor);
        // The job's copiers all wake at one moment, so that they delay one of its collectives and not many.
        memory->bell.wait(heard, monotonic_ns() + round_ns - unix_ns() % round_ns);
    }
    // The rank may have been killed in the middle of finishing.
    copier.finish(file_descriptor);
    return 0;
}
