#pragma once

// Marks what the CUDA kernels share with the host, where the tests can reach it. Such headers keep to C++17.
#ifdef __CUDACC__
#define LOCKSTEP_HOST_DEVICE __host__ __device__
#else
#define LOCKSTEP_HOST_DEVICE
#endif
