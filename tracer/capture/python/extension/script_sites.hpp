#pragma once

#include "capture/front/recorder.hpp"
#include "objects.hpp"

namespace lockstep::python {

// The handle of the calling thread's stack, which is the same object each time. None where the frames cannot be read,
// and on a thread that a library has started, since that may work for another.
[[nodiscard]] PyObject* script_site_of_this_thread(capture::Recorder& recorder);

// The same, or else what lockstep.hooks.script_sites finds from this frame, which may be None, outwards.
[[nodiscard]] Owned script_site_of(PyObject* caller);

}  // namespace lockstep::python
