#include "capture/front/checksum_kernels.hpp"

constinit const lockstep::capture::ChecksumKernels lockstep::capture::portable_checksum_kernels = checksum_kernels;
