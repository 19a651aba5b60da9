// Over TCP, MPICH 4.0 hangs in a few of every hundred MPI_Finalize calls, with or without Lockstep. Preloading this
// skips the orderly disconnect at which it sticks; the connections close when the ranks end.
#include <stddef.h>

__attribute__((visibility("default"))) void* ucp_disconnect_nb(void* endpoint) {
    (void)endpoint;
    return NULL;
}
