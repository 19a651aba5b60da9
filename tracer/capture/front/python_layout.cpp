#include "capture/front/python_layout.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "capture/front/loaded_module.hpp"

namespace lockstep::capture {
namespace {

using Lines = PythonLayout::Lines;

// For 64-bit builds with the GIL. tests/paths/test_python_frames.py compares each row with that interpreter.
// clang-format off
constexpr PythonLayout layouts[] = {
    //   thread       frame           code                                             string
    {9,  176, 24, -1, 24, 32, 104, -1, 176, 104, 112, 40, 120, -1,  Lines::steps,     48, 72},
    {10, 176, 24, -1, 24, 32, 96,  -1, 176, 104, 112, 40, 120, -1,  Lines::ranges,    48, 72},
    {11, 152, 56, 8,  48, 32, 56,  69, 184, 112, 128, 72, 136, 168, Lines::locations, 48, 72},
    {12, 136, 56, 0,  8,  0,  56,  70, 192, 112, 128, 68, 136, 176, Lines::locations, 40, 56},
    {13, 152, 72, -1, 8,  0,  56,  70, 200, 112, 128, 68, 136, 184, Lines::locations, 40, 56},
    {14, 152, 72, -1, 8,  0,  56,  74, 208, 112, 128, 68, 136, 192, Lines::locations, 40, 56},
};
// clang-format on

// As dlsym, which would need memory and the loader's lock, and would change what dlerror tells the job.
template <typename Pointer>
Pointer find_symbol(const char* name) {
    uintptr_t address = 0;
    for_each_module([&](const dl_phdr_info& loaded) {
        const LoadedModule module{loaded};
        if (address != 0 || !module.defines(name)) return;
        for (const LoadedModule::Symbol& symbol : module.symbols()) {
            if (std::strcmp(module.name_of(symbol), name) == 0) address = module.base() + symbol.st_value;
        }
    });
    return reinterpret_cast<Pointer>(address);
}

const PythonLayout* layout_of(const char* version, const char* code_type) {
    constexpr int type_instance_bytes = 32;
    if (std::strncmp(version, "3.", 2) != 0) return nullptr;
    const auto* const layout = std::ranges::find(layouts, std::atoi(version + 2), &PythonLayout::minor_version);
    int64_t code_bytes = 0;
    std::memcpy(&code_bytes, code_type + type_instance_bytes, sizeof code_bytes);
    // Builds without the GIL, and some for debugging, have a longer head on every object.
    return layout != std::end(layouts) && code_bytes == layout->code_bytes ? layout : nullptr;
}

PythonInterpreter find_interpreter() {
    PythonInterpreter python;
    for_each_module([&](const dl_phdr_info& module) {
        if (python.end != 0 || !LoadedModule{module}.defines("_PyEval_EvalFrameDefault")) return;
        for (const ElfW(Phdr) & segment : std::span{module.dlpi_phdr, module.dlpi_phnum}) {
            if (segment.p_type != PT_LOAD) continue;
            if (python.end == 0) python.start = module.dlpi_addr + segment.p_vaddr;
            python.end = module.dlpi_addr + segment.p_vaddr + segment.p_memsz;
        }
    });
    if (python.end == 0) return python;
    const auto find = [](auto& pointer, const char* name) {
        return (pointer = find_symbol<std::remove_reference_t<decltype(pointer)>>(name)) != nullptr;
    };
    const char* (*version)() = nullptr;
    const char* code_type = nullptr;
    if (find(version, "Py_GetVersion") && find(code_type, "PyCode_Type") &&
        find(python.own_thread, "PyGILState_GetThisThreadState") &&
        find(python.first_interpreter, "PyInterpreterState_Main") &&
        find(python.first_thread, "PyInterpreterState_ThreadHead") &&
        (find(python.is_finalizing, "Py_IsFinalizing") || find(python.is_finalizing, "_Py_IsFinalizing"))) {
        python.layout = layout_of(version(), code_type);
        python.code_type = reinterpret_cast<uintptr_t>(code_type);
    }
    return python;
}

}  // namespace

const PythonInterpreter* python_interpreter() {
    static constinit std::atomic<const PythonInterpreter*> known = nullptr;
    if (const PythonInterpreter* const python = known.load(std::memory_order_acquire)) return python;
    const PythonInterpreter found = find_interpreter();
    if (found.end == 0) return nullptr;
    static const PythonInterpreter kept = found;
    return known = &kept;
}

}  // namespace lockstep::capture
