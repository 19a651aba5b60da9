#pragma once

#include "model/fingerprint.hpp"

// Asks the CUDA driver where memory lies, if the job has loaded it. It is never loaded or initialised here.
namespace lockstep::capture {

[[nodiscard]] bool cuda_driver_loaded();
[[nodiscard]] Device query_device(const void* address);

}  // namespace lockstep::capture
