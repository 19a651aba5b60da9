#include "script_sites.hpp"

#include <unistd.h>

#include <unordered_map>

#include "bindings.hpp"
#include "capture/front/python_frames.hpp"

namespace lockstep::python {
namespace {

constexpr size_t most_frames = 1 << 17;

// The GIL guards it. It is never destroyed, as the interpreter may be gone by then.
struct KnownStacks {
    std::unordered_map<uint64_t, Owned> handles;
    size_t frames = 0;
};

bool python_began_this_thread(const std::vector<Site>& frames) {
    return !frames.empty() && (gettid() == getpid() || frames.back().function.ends_with("_bootstrap"));
}

}  // namespace

PyObject* script_site_of_this_thread(capture::Recorder& recorder) {
    static KnownStacks& known = *new KnownStacks;
    const uint64_t key = capture::own_python_key();
    if (key == 0) return none();
    auto found = known.handles.find(key);
    if (found == known.handles.end()) {
        if (known.frames > most_frames) known = {};
        const std::vector<Site> frames = capture::own_python_frames();
        known.frames += frames.size() + 1;
        Owned handle{python_began_this_thread(frames) ? handle_for(recorder.make_script_site(frames)) : none()};
        found = known.handles.try_emplace(key, std::move(handle)).first;
    }
    Py_INCREF(found->second.get());
    return found->second.get();
}

Owned script_site_of(PyObject* caller) {
    if (Owned handle{script_site_of_this_thread(recorder())}; handle.get() != Py_None) return handle;
    const Owned sites{checked(PyImport_ImportModule("lockstep.hooks.script_sites"))};
    return Owned{checked(PyObject_CallMethod(sites.get(), "script_site_of", "O", caller))};
}

}  // namespace lockstep::python
