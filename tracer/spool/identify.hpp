#pragma once

#include "spool/header.hpp"
#include "spool/writer.hpp"

namespace lockstep::spool {

// This process, its launch and its ring; not its start time.
[[nodiscard]] Identity identify(const WriterOptions& options);

}  // namespace lockstep::spool
