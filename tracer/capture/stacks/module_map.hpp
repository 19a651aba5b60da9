#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "capture/stacks/checked_memory.hpp"

namespace lockstep::capture {

// The program and its libraries at one moment. It asks nothing of the loader, whose lock a stuck thread may hold.
class ModuleMap {
public:
    struct Module {
        uintptr_t base = 0;
        uintptr_t name = 0;
        bool is_program = false;
        // The rest is read once an address needs it.
        bool described = false;
        uintptr_t end = 0;
        uintptr_t frame_index = 0;  // .eh_frame_hdr
        std::string path;
        std::string build_id;
    };

    explicit ModuleMap(CheckedMemory& memory);

    // Null for an address in none, such as generated code.
    [[nodiscard]] const Module* at(uintptr_t address);

private:
    void describe(Module& module);

    CheckedMemory& memory_;
    std::vector<Module> modules_;  // by their bases
};

}  // namespace lockstep::capture
