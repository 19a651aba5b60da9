#pragma once

#include "workers/work.hpp"

namespace lockstep::workers {

// The ordinary fold, with all other workers as its helpers, which it stops at the end. Throws Error.
[[nodiscard]] Report write(Crew& crew, const Orders& orders);

}  // namespace lockstep::workers
