#pragma once

#include "workers/link.hpp"
#include "workers/work.hpp"

namespace lockstep::workers {

// Does what the writer asks, until it says to stop. After trouble it tells the writer, and waits for the job's end.
void help(const Link& writer, const Orders& orders);

}  // namespace lockstep::workers
