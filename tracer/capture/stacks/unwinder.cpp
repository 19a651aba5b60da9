#include "capture/stacks/unwinder.hpp"

#include <algorithm>
#include <atomic>

#include "capture/front/python_frames.hpp"
#include "capture/stacks/frame_rules.hpp"

namespace lockstep::capture {
namespace {

using Kind = FrameRules::Rule::Kind;

constexpr size_t most_frames = 256;
constexpr int64_t word_bytes = sizeof(uintptr_t);

constinit std::atomic<bool> python_is_known = false;

// For code without rules: a call to a wrong address has only just left its return address, and generated code mostly
// keeps a frame pointer.
FrameRules guessed_rules(bool has_only_been_called) {
    FrameRules rules{.base_register = Registers::stack_pointer, .base_offset = word_bytes};
    rules.saved[Registers::instruction] = {Kind::at_offset, -word_bytes};
    if (has_only_been_called) return rules;
    rules.base_register = Registers::frame_pointer;
    rules.base_offset = 2 * word_bytes;
    rules.saved[Registers::frame_pointer] = {Kind::at_offset, -2 * word_bytes};
    return rules;
}

// Looking for an interpreter takes the loader's lock until one is found, so there must be a sign of one.
bool is_interpreters(const NativeFrame& frame) {
    return frame.module != nullptr && (python_is_known || frame.module->path.find("/libpython") != std::string::npos) &&
           is_interpreter_code(reinterpret_cast<const void*>(frame.address - 1));
}

bool is_tracers(std::string_view path) {
    const std::string_view name = path.substr(path.rfind('/') + 1);
    return name.starts_with("liblockstep.so") || name.starts_with("liblockstep_mpi_") ||
           name.starts_with("liblockstep_rerun_");
}

void append(spool::RawStack& stack, std::span<const NativeFrame> frames) {
    for (const auto& [address, module, signal_context] : frames) {
        if (module == nullptr) {
            stack.push_back({.site = {.offset = address, .role = FrameRole::inner}});
        } else if (!is_tracers(module->path)) {
            const Site site{.module = module->path, .offset = address - module->base, .role = FrameRole::inner};
            stack.push_back({.site = site, .native = true, .build_id = module->build_id});
        }
    }
}

}  // namespace

Unwinder::Walk Unwinder::walk(Registers registers) {
    Walk walk;
    for (bool interrupted = true; machine_is_known && walk.frames.size() < most_frames;) {
        auto& values = registers.values;
        const std::optional<uintptr_t> next = values[Registers::instruction];
        const std::optional<uintptr_t> stack_pointer = values[Registers::stack_pointer];
        if (!next || !stack_pointer || (*next == 0 && !interrupted)) return walk;
        // A return address may already belong to the next function.
        const uintptr_t instruction = interrupted ? *next : *next - 1;
        const ModuleMap::Module* const module = modules_.at(instruction);
        const std::optional<FrameRules> found =
            module != nullptr ? frame_rules_at(memory_, module->frame_index, instruction) : std::nullopt;
        const auto has_only_been_called = [&] {
            const uintptr_t top = memory_.get<uintptr_t>(*stack_pointer).value_or(0);
            return interrupted && top != 0 && modules_.at(top) != nullptr;
        };
        const FrameRules rules = found ? *found : guessed_rules(has_only_been_called());
        walk.frames.push_back({instruction + 1, module, rules.returns_from_signal ? *stack_pointer : 0});
        if (rules.saved[Registers::instruction].kind == Kind::undefined) break;

        std::optional<Registers> caller = rules.caller_of(registers, memory_);
        if (!caller && found && !values[Registers::frame_pointer]) {
            values[Registers::frame_pointer] = find_frame_pointer(memory_, rules.function, *stack_pointer);
            caller = rules.caller_of(registers, memory_);
        }
        interrupted = rules.returns_from_signal;
        // Only a signal handler may be on another stack than its caller.
        if (!caller || (!interrupted && caller->values[Registers::stack_pointer] < stack_pointer)) return walk;
        registers = *caller;
    }
    walk.complete = true;
    return walk;
}

void Unwinder::find_python() { python_is_known = can_read_python_frames(); }

bool Unwinder::has_interpreter(std::span<const NativeFrame> frames) {
    return std::ranges::any_of(frames, is_interpreters);
}

spool::RawStack Unwinder::stack_of(std::span<const NativeFrame> frames, long thread_id) {
    const auto innermost = std::ranges::find_if(frames, is_interpreters);
    std::vector<Site> scripts;
    if (python_is_known || innermost != frames.end()) scripts = python_frames_of(thread_id);
    spool::RawStack stack;
    append(stack, {frames.begin(), scripts.empty() ? frames.end() : innermost});
    if (scripts.empty()) return stack;
    if (scripts.size() > most_frames) scripts.erase(scripts.begin() + most_frames / 2, scripts.end() - most_frames / 2);
    for (Site& script : scripts) stack.push_back({.site = std::move(script)});
    // A program may have Python inside it.
    if (innermost == frames.end() || innermost->module->is_program) return stack;
    const auto outside = std::find_if(frames.rbegin(), frames.rend(), is_interpreters).base();
    append(stack, {outside, frames.end()});
    return stack;
}

bool Unwinder::lies_in(const NativeFrame& frame, const void* address_in_module) {
    return address_in_module != nullptr && frame.module != nullptr &&
           frame.module == modules_.at(reinterpret_cast<uintptr_t>(address_in_module));
}

}  // namespace lockstep::capture
