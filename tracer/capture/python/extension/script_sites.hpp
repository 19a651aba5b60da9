#pragma once

#include "capture/front/recorder.hpp"
#include "objects.hpp"

namespace lockstep::python {

// The handle of the calling thread's stack, which is the same object each time. None where the frames cannot be read,
// and on a thread that a library has started, since that may work for another.
[[nodiscard]] PyObject* script_site_of_this_thread(capture::Recorder& recorder);

}  // namespace lockstep::python
