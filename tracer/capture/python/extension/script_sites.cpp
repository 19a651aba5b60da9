#include "script_sites.hpp"

#include <pthread.h>
#include <unistd.h>

#include <unordered_map>

#include "bindings.hpp"
#include "capture/front/python_frames.hpp"
#include "model/hash.hpp"

namespace lockstep::python {
namespace {

constexpr size_t most_frames = 1 << 17;

// The GIL guards it. It is never destroyed, as the interpreter may be gone by then.
struct KnownStacks {
    std::unordered_map<uint64_t, Owned> handles;
    size_t frames = 0;
};

KnownStacks& known_stacks() {
    static KnownStacks& known = *new KnownStacks;
    if (known.frames > most_frames) known = {};
    return known;
}

// A child that another thread has forked has freed the state.
struct MainThread {
    pid_t process = 0;
    const PyThreadState* state = nullptr;
};
MainThread main_thread;

Owned walked_script_site(PyObject* caller) {
    const Owned sites{checked(PyImport_ImportModule("lockstep.hooks.script_sites"))};
    return Owned{checked(PyObject_CallMethod(sites.get(), "walked_script_site", "O", caller))};
}

}  // namespace

PyObject* script_site_of_this_thread(capture::Recorder& recorder) {
    KnownStacks& known = known_stacks();
    const uint64_t key = capture::own_python_key();
    if (key == 0) return none();
    auto found = known.handles.find(key);
    if (found == known.handles.end()) {
        const bool is_main = gettid() == getpid();
        if (is_main) main_thread = {getpid(), PyThreadState_Get()};
        const std::vector<Site> frames = capture::own_python_frames();
        known.frames += frames.size() + 1;
        const bool python_began_it = !frames.empty() && (is_main || frames.back().function.ends_with("_bootstrap"));
        Owned handle{python_began_it ? handle_for(recorder.make_script_site(frames)) : none()};
        found = known.handles.try_emplace(key, std::move(handle)).first;
    }
    return retained(found->second.get()).release();
}

Owned script_site_of(PyObject* caller) {
    if (Owned handle{script_site_of_this_thread(recorder())}; handle.get() != Py_None) return handle;
    // On a GPU, autograd's threads make most of a model's calls, on behalf of the main thread.
    const uint64_t main_key = main_thread.process == getpid() ? capture::python_key_of(main_thread.state) : 0;
    if (main_key == 0) return walked_script_site(caller);
    const uint64_t key = hash_of(main_key, capture::own_python_key(), pthread_self());
    if (const auto& handles = known_stacks().handles; handles.contains(key)) return retained(handles.at(key).get());
    Owned handle = walked_script_site(caller);
    ++known_stacks().frames;
    known_stacks().handles.try_emplace(key, retained(handle.get()));
    return handle;
}

}  // namespace lockstep::python
