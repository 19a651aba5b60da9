// The driver's streams, events and graphs. A stream is a thread that works off a queue, and so runs behind the host.
#include <pthread.h>

#include <condition_variable>
#include <cstdint>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "driver/graph_roots.hpp"

using Work = std::function<void()>;

struct CUgraph_st {
    std::vector<Work> roots, nodes;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
    CUdevice device = 0;
    std::deque<Work> queue;
    uint64_t queued = 0, done = 0;
    CUgraph_st* capture = nullptr;
    std::condition_variable has_work, advanced;
};

// A place in a stream.
struct CUevent_st {
    CUstream_st* stream = nullptr;
    uint64_t position = 0;
};

namespace {

using Lock = std::unique_lock<std::mutex>;

// CUDA, too, blocks a host that is about this far ahead.
constexpr uint64_t queue_depth = 1024;

// Never destroyed: a process may exit while its streams hang.
struct Driver {
    std::mutex mutex;
    std::vector<CUstream_st*> streams;
    std::map<CUdevice, CUstream_st*> default_streams;
    CUevent_st latest_roots;
}& driver = *new Driver;

void work_off(CUstream_st* stream) {
    pthread_setname_np(pthread_self(), "cuda-stream");
    Lock lock{driver.mutex};
    for (;;) {
        stream->has_work.wait(lock, [&] { return !stream->queue.empty(); });
        const Work work = std::move(stream->queue.front());
        stream->queue.pop_front();
        lock.unlock();
        work();
        lock.lock();
        ++stream->done;
        stream->advanced.notify_all();
    }
}

CUstream_st* new_stream() {
    auto* const stream = driver.streams.emplace_back(new CUstream_st);
    cuCtxGetDevice(&stream->device);
    std::thread{work_off, stream}.detach();
    return stream;
}

CUstream_st& resolve(CUstream stream) {
    if (stream) return *stream;
    CUdevice device = 0;
    cuCtxGetDevice(&device);
    CUstream_st*& found = driver.default_streams[device];
    if (!found) found = new_stream();
    return *found;
}

CUevent_st end_of(CUstream_st& stream) { return {&stream, stream.queued}; }

bool has_happened(const CUevent_st& event) { return !event.stream || event.stream->done >= event.position; }

void wait_for(Lock& lock, const CUevent_st event) {
    if (event.stream) event.stream->advanced.wait(lock, [&] { return has_happened(event); });
}

CUevent_st submit(CUstream handle, Work work) {
    Lock lock{driver.mutex};
    CUstream_st& stream = resolve(handle);
    if (stream.capture) {
        stream.capture->nodes.push_back(std::move(work));
        return {};
    }
    stream.advanced.wait(lock, [&] { return stream.queued - stream.done < queue_depth; });
    stream.queue.push_back(std::move(work));
    ++stream.queued;
    stream.has_work.notify_one();
    return end_of(stream);
}

Work one_after_another(const std::vector<Work>& all) {
    return [all] {
        for (const Work& work : all) work();
    };
}

}  // namespace

CUresult cuStreamCreate(CUstream* stream, unsigned) {
    const Lock lock{driver.mutex};
    *stream = new_stream();
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
    if (stream) return cuDevicePrimaryCtxRetain(context, stream->device);
    cuCtxGetCurrent(context);
    return *context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
    submit(stream, [=] { function(argument); });
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    submit(stream, [=] { std::memmove(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), bytes); });
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
    const Lock lock{driver.mutex};
    if (resolve(stream).capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return has_happened(end_of(resolve(stream))) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream) {
    Lock lock{driver.mutex};
    if (resolve(stream).capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    wait_for(lock, end_of(resolve(stream)));
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
    CUdevice device = 0;
    cuCtxGetDevice(&device);
    Lock lock{driver.mutex};
    std::vector<CUevent_st> ends;
    for (CUstream_st* const stream : driver.streams) {
        if (stream->device == device) ends.push_back(end_of(*stream));
    }
    for (const CUevent_st& end : ends) wait_for(lock, end);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
    *event = new CUevent_st;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
    delete event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    const Lock lock{driver.mutex};
    *event = end_of(resolve(stream));
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    const Lock lock{driver.mutex};
    return has_happened(*event) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
    Lock lock{driver.mutex};
    wait_for(lock, *event);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    Lock lock{driver.mutex};
    const CUevent_st awaited = *event;
    if (has_happened(awaited) || awaited.stream == &resolve(stream)) return CUDA_SUCCESS;
    lock.unlock();
    submit(stream, [awaited] {
        Lock later{driver.mutex};
        wait_for(later, awaited);
    });
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode) {
    if (!stream) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    const Lock lock{driver.mutex};
    stream->capture = new CUgraph_st;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
    const Lock lock{driver.mutex};
    *status = stream && stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
    const Lock lock{driver.mutex};
    *graph = std::exchange(stream->capture, nullptr);
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* runnable, CUgraph graph, unsigned long long) {
    *runnable = new CUgraphExec_st{*graph};
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec runnable, CUstream stream) {
    const CUevent_st roots = submit(stream, one_after_another(runnable->roots));
    submit(stream, one_after_another(runnable->nodes));
    const Lock lock{driver.mutex};
    driver.latest_roots = roots;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec runnable) {
    delete runnable;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    delete graph;
    return CUDA_SUCCESS;
}

void stand_in_add_graph_root(CUstream stream, CUhostFn function, void* argument) {
    const Lock lock{driver.mutex};
    stream->capture->roots.emplace_back([=] { function(argument); });
}

void stand_in_record_graph_roots(CUevent event) {
    const Lock lock{driver.mutex};
    *event = driver.latest_roots;
}
