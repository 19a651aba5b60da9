#pragma once

#include <cstddef>
#include <cstdint>

// The part of NCCL's profiler interface that the plugin uses: version 3 (NCCL 2.26), 4 (2.27), 5 (2.28) and 6 (2.29).
// Structs end with the last field that is read.
namespace lockstep::nccl::profiler {

// An event's type is also its bit in the mask.
enum EventType : uint16_t {
    group = 1,
    coll = 2,
    p2p = 4,
    kernel_channel = 64,
    group_api = 256,
    coll_api = 512,
    p2p_api = 1024,
};

inline constexpr int state_kernel_channel_stop = 22;

struct Coll {
    uint64_t number;
    const char* function;
    const void* send;
    const void* recv;
    size_t count;
    int root;
    const char* datatype;
    uint8_t channels;  // in version 3, the most that it may use
    uint8_t warps;
    const char* algorithm;
    const char* protocol;
};

struct P2p {
    const char* function;
    const void* buffer;
    const char* datatype;
    size_t count;
    int peer;
    uint8_t channels;  // from version 4
};

struct KernelChannel {
    uint8_t channel;
    uint64_t gpu_ns;  // from version 4
};

struct CollApi {
    const char* function;
    size_t count;
    const char* datatype;
    int root;
    void* stream;
    bool captured;
};

struct P2pApi {
    const char* function;
    size_t count;
    const char* datatype;
    void* stream;
    bool captured;
};

template <typename Body>
struct OnNamedComm {
    const char* comm_name;
    uint64_t comm_hash;
    Body body;
};

struct EventV3 {
    uint8_t type;
    void* parent;
    int rank;
    union {
        OnNamedComm<Coll> coll;
        OnNamedComm<P2p> p2p;
    };
};

template <typename Type>
struct Event {
    Type type;
    void* parent;
    int rank;
    union {
        Coll coll;
        P2p p2p;
        KernelChannel kernel_channel;
        CollApi coll_api;
        P2pApi p2p_api;
    };
};
using EventV4 = Event<uint8_t>;
using EventV5 = Event<uint64_t>;  // version 6 only adds types

using InitV3 = int(void** context, int* mask);
using InitV4 = int(void** context, int* mask, const char* name, uint64_t hash, int nodes, int size, int rank,
                   void* log);
using InitV5 = int(void** context, uint64_t hash, int* mask, const char* name, int nodes, int size, int rank,
                   void* log);

template <typename Init, typename Described>
struct Plugin {
    const char* name;
    Init* init;
    int (*start_event)(void* context, void** handle, const Described* event);
    int (*stop_event)(void* handle);
    int (*record_event_state)(void* handle, int state, const uint64_t* argument);
    int (*finalize)(void* context);
};

}  // namespace lockstep::nccl::profiler
