#pragma once

#include <span>
#include <string>
#include <vector>

namespace lockstep::workers {

// Shares out the files of one spool among the workers that see it, a few neighbouring ranks at a time. The result goes
// by worker. The writer gets the less, the more helpers there are whose rows it must write.
[[nodiscard]] std::vector<std::vector<std::string>> share_out(std::vector<std::string> names,
                                                              std::span<const int> readers, int writer, int workers);

}  // namespace lockstep::workers
