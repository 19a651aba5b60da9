#include "nccl/profiler.hpp"

#include <dlfcn.h>
#include <strings.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>

namespace stand_in {

int nccl_version() {
    static const char* const given = std::getenv("STAND_IN_NCCL_VERSION");
    return given ? std::atoi(given) : 22809;
}

namespace profiler {
namespace {

using Logger = void(int level, unsigned long flags, const char* file, int line, const char* format, ...);

struct Plugin {
    const char* name;
    union {
        int (*init_v3)(void** context, int* mask);
        int (*init_v4)(void** context, int* mask, const char* name, uint64_t hash, int nodes, int size, int rank,
                       Logger*);
        int (*init_v5)(void** context, uint64_t hash, int* mask, const char* name, int nodes, int size, int rank,
                       Logger*);
    };
    int (*start_event)(void* context, void** handle, void* descriptor);
    int (*stop_event)(void* handle);
    int (*record_event_state)(void* handle, int state, void* arguments);
    int (*finalize)(void* context);
};

struct Coll {
    uint64_t seq_number;
    const char* function;
    const void *send, *recv;
    size_t count;
    int root;
    const char* type;
    uint8_t channels, warps;
    const char *algorithm, *protocol;
    void* parent_group;  // from v5
};

struct P2p {
    const char* function;
    const void* buffer;
    const char* type;
    size_t count;
    int peer;
    uint8_t channels;    // from v4
    void* parent_group;  // from v5
};

template <typename Fields>
struct WithComm {
    const char* name;
    uint64_t hash;
    Fields fields;
};

struct KernelChannel {
    uint8_t channel;
    uint64_t gpu_ns;  // from v4
};

struct GroupApi {
    bool captured;
    int depth;
};

struct CollApi {
    const char* function;
    size_t count;
    const char* type;
    int root;
    void* stream;
    bool captured;
};

struct P2pApi {
    const char* function;
    size_t count;
    const char* type;
    void* stream;
    bool captured;
};

constexpr const char* type_names[ncclNumTypes] = {"ncclInt8",    "Unknown",      "ncclInt32",      "ncclUint32",
                                                  "ncclInt64",   "ncclUint64",   "ncclFloat16",    "ncclFloat32",
                                                  "ncclFloat64", "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2"};
// An event is started if it or any of its descendants is asked for.
constexpr int below_tasks = proxy_op | proxy_step | kernel_channel | net_plugin;
// Before v4 an event has the most channels that the call might have used.
constexpr uint8_t most_channels = 4;
// Fills what an interface leaves undefined, so that a plugin that reads it goes wrong.
constexpr uint64_t garbage = 0xa5a5'a5a5'a5a5'a5a5;

std::mutex mutex;
int users = 0;
bool load_failed = false;
void* library = nullptr;
std::atomic<const Plugin*> plugin = nullptr;
int interface = 0;
int event_mask = 0;

int newest_interface() { return std::min(nccl_version() / 100 - 223, 6); }

void* open_library() {
    const char* const given = std::getenv("NCCL_PROFILER_PLUGIN");
    const std::string name = given && *given ? given : "libnccl-profiler.so";
    if (strcasecmp(name.c_str(), "none") == 0) return nullptr;
    const bool is_static = strcasecmp(name.c_str(), "STATIC_PLUGIN") == 0;
    if (void* const opened = dlopen(is_static ? nullptr : name.c_str(), RTLD_NOW | RTLD_LOCAL)) return opened;
    if (name.find('/') != std::string::npos) return nullptr;
    return dlopen(("libnccl-profiler-" + name + ".so").c_str(), RTLD_NOW | RTLD_LOCAL);
}

void load() {
    const std::lock_guard lock{mutex};
    if (users++ > 0 || load_failed) return;
    library = newest_interface() >= 3 ? open_library() : nullptr;
    for (interface = newest_interface(); library && interface >= 3; --interface) {
        plugin = static_cast<const Plugin*>(dlsym(library, ("ncclProfiler_v" + std::to_string(interface)).c_str()));
        if (plugin) return;
    }
    if (library) dlclose(library);
    load_failed = true;
}

void unload() {
    const std::lock_guard lock{mutex};
    if (--users == 0 && plugin.exchange(nullptr)) dlclose(library);
}

void ignore_log(int, unsigned long, const char*, int, const char*, ...) {}

template <typename Fields>
void* start(const Member& member, Type type, void* parent, int rank, const Fields& fields) {
    if (!plugin || (type >= group_api && interface < 5)) return nullptr;
    struct {
        uint64_t type;
        void* parent;
        int rank;
        alignas(8) unsigned char fields[128];
    } descriptor{interface >= 5 ? uint64_t(type) : garbage << 8 | type, parent, rank, {}};
    std::memcpy(descriptor.fields, &fields, sizeof fields);
    void* handle = nullptr;
    plugin.load()->start_event(member.context, &handle, &descriptor);
    return handle;
}

template <typename Fields>
void* start_below_group(const Member& member, Type type, const Task& task, void* group_event, Fields fields) {
    if (interface >= 5) return start(member, type, task.api_event, member.rank, fields);
    fields.parent_group = reinterpret_cast<void*>(garbage);
    if (interface == 4) return start(member, type, group_event, member.rank, fields);
    // Later releases no longer have the hash at hand when they call a v3 plugin.
    const bool is_native = newest_interface() == 3;
    if (is_native) fields.channels = most_channels;
    return start(member, type, group_event, member.rank,
                 WithComm<Fields>{nullptr, is_native ? member.hash : 0, fields});
}

}  // namespace

void init(Member& member) {
    load();
    const Plugin* const loaded = plugin;
    if (!loaded) return;
    const auto& [hash, name, rank, size, context] = member;
    if (interface == 3) loaded->init_v3(&member.context, &event_mask);
    if (interface == 4) loaded->init_v4(&member.context, &event_mask, name, hash, 1, size, rank, ignore_log);
    if (interface >= 5) loaded->init_v5(&member.context, hash, &event_mask, name, 1, size, rank, ignore_log);
}

void finalize(const Member& member) {
    if (plugin && member.context) plugin.load()->finalize(member.context);
    unload();
}

int current_mask() { return plugin ? std::atomic_ref{event_mask}.load() : 0; }

void* start_group_api(const Member& member, int mask, bool captured, int depth) {
    if (!(mask & (group_api | coll_api | p2p_api | kernel_launch | group | coll | p2p | below_tasks))) return nullptr;
    return start(member, group_api, nullptr, 0, GroupApi{captured, depth});
}

void* start_api(const Member& member, const Task& task, const char* function, bool captured) {
    const char* const type = type_names[task.type];
    if (task.is_message()) {
        if (!(task.mask & (p2p_api | p2p | below_tasks))) return nullptr;
        return start(member, p2p_api, task.group_api_event, 0,
                     P2pApi{function, task.count, type, task.stream, captured});
    }
    if (!(task.mask & (coll_api | coll | below_tasks))) return nullptr;
    const CollApi fields{function, task.count, type, task.root, task.stream, captured};
    return start(member, coll_api, task.group_api_event, 0, fields);
}

void* start_kernel_launch(const Member& member, const Task& first) {
    if (!(first.mask & kernel_launch)) return nullptr;
    return start(member, kernel_launch, first.group_api_event, 0, static_cast<void*>(first.stream));
}

void* start_group(const Member& member, int mask) {
    return mask & (group | coll | p2p | below_tasks) ? start(member, group, nullptr, 0, 0) : nullptr;
}

void* start_task(const Member& member, const Task& task, void* group_event, uint64_t seq_number) {
    // Before 2.28, a group without a handle has no children.
    if (!(task.mask & ((task.is_message() ? p2p : coll) | below_tasks)) || (newest_interface() < 5 && !group_event)) {
        return nullptr;
    }
    if (task.is_message()) {
        const P2p fields{task.name(),     task.recv,  type_names[task.type], task.count, task.root,
                         task.channels(), group_event};
        return start_below_group(member, p2p, task, group_event, fields);
    }
    const bool in_bytes = task.function == Function::all_gather || task.function == Function::broadcast;
    return start_below_group(member, coll, task, group_event,
                             Coll{.seq_number = seq_number,
                                  .function = task.name(),
                                  .send = task.send,
                                  .recv = task.recv,
                                  .count = in_bytes ? task.bytes() : task.count,
                                  .root = task.root,
                                  .type = type_names[in_bytes ? ncclInt8 : task.type],
                                  .channels = task.channels(),
                                  .warps = 16,
                                  .algorithm = "RING",
                                  .protocol = "LL",
                                  .parent_group = group_event});
}

// NCCL leaves this event's rank at 0.
void* start_channel(const Member& member, void* task_event, uint8_t channel, uint64_t gpu_ns) {
    return start(member, kernel_channel, task_event, 0, KernelChannel{channel, interface >= 4 ? gpu_ns : garbage});
}

void record(void* event, State state, const uint64_t* gpu_ns) {
    uint64_t arguments = gpu_ns ? *gpu_ns : 0;
    if (plugin && event && interface >= 4)
        plugin.load()->record_event_state(event, state, gpu_ns ? &arguments : nullptr);
}

void stop(void* event) {
    if (plugin && event) plugin.load()->stop_event(event);
}

}  // namespace profiler
}  // namespace stand_in
