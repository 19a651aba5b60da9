#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "spool/call_site.hpp"

namespace lockstep::symbols {

struct ResolvedFrame {
    Site site;
    std::string module;      // the file that holds a native frame's code
    std::string short_name;  // of its function, as an entry has it
    bool native = false;
};

// Turns return addresses into source lines, from files on this machine only. Whoever uses it supplies libdw.
class DebugInfo {
public:
    DebugInfo();
    ~DebugInfo();

    // Inlined calls become frames of their own, innermost first. A module that is missing or has been rebuilt gives
    // only an offset.
    [[nodiscard]] std::vector<ResolvedFrame> resolve(const spool::Frame& frame);

private:
    class Module;
    std::unordered_map<std::string, std::unique_ptr<Module>> modules_;
};

}  // namespace lockstep::symbols
