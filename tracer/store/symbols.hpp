#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "spool/call_site.hpp"
#include "store/origins.hpp"
#include "store/rows.hpp"

namespace lockstep::store {

// Turns return addresses into source lines and stacks into paths, from files on this machine only.
class Symbols {
public:
    Symbols();
    ~Symbols();

    // Inlined calls become frames of their own. A module that is missing or has been rebuilt gives only an offset.
    [[nodiscard]] ResolvedCallSite resolve(const std::vector<spool::Frame>& frames, const spool::PathRules& rules);

private:
    class Module;
    std::unordered_map<std::string, std::unique_ptr<Module>> modules_;
    Origins origins_;
};

}  // namespace lockstep::store
