// Built into lib/lockstep/scan.fatbin, which the preload hands to the job's own CUDA driver.
#include "capture/payload/scan_task.hpp"

using namespace lockstep::capture;

// One thread block for each task.
extern "C" __global__ void __launch_bounds__(scan_threads) lockstep_scan_v1(ScanTask* tasks) {
    __shared__ unsigned long long sum, first_nan, first_infinity;
    // The task lies across the bus, so one thread fetches it for all.
    __shared__ alignas(ScanTask) unsigned char fetched[sizeof(ScanTask)];
    ScanTask& task = tasks[blockIdx.x];
    if (threadIdx.x == 0) {
        *reinterpret_cast<ScanTask*>(fetched) = task;
        sum = 0;
        first_nan = first_infinity = nowhere;
    }
    __syncthreads();

    const ScanTask own = *reinterpret_cast<const ScanTask*>(fetched);
    const Scan scan = scan_as_thread(own, threadIdx.x);
    atomicAdd(&sum, scan.sum);
    if (scan.first_nan != nowhere) atomicMin(&first_nan, scan.first_nan);
    if (scan.first_infinity != nowhere) atomicMin(&first_infinity, scan.first_infinity);
    __syncthreads();

    if (threadIdx.x != 0) return;
    task.result = {sum, first_nan, first_infinity};
    __threadfence_system();
    *static_cast<volatile uint32_t*>(&task.done) = 1;
}
