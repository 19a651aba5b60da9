#include "launch/temporary_folder.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "model/error.hpp"

namespace lockstep {

TemporaryFolder::TemporaryFolder(const std::string& parent, const std::string& name)
    : path_{std::filesystem::absolute(parent) / (name + "-XXXXXX")} {
    if (mkdtemp(path_.data()) == nullptr)
        throw Error{fmt::format("cannot make the folder {}: {}", path_, std::strerror(errno))};
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

}  // namespace lockstep
