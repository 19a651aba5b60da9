#include "capture/front/checksum_kernels.hpp"

constinit const lockstep::capture::ChecksumKernels lockstep::capture::avx2_checksum_kernels = checksum_kernels;
