// Makes kernels stick, as a failed link does: after cut_network(), NCCL's sockets take no more data. It must come
// before the C library in the search order. It works on the stand-in, and on a real NCCL whose ranks talk through
// sockets.
#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/socket.h>

static atomic_int is_cut;

__attribute__((visibility("default"))) void cut_network(void) { is_cut = 1; }

__attribute__((visibility("default"))) ssize_t send(int socket, const void* data, size_t bytes, int flags) {
    if (is_cut && flags == (MSG_DONTWAIT | MSG_NOSIGNAL)) {
        errno = EAGAIN;
        return -1;
    }
    return sendto(socket, data, bytes, flags, NULL, 0);
}
