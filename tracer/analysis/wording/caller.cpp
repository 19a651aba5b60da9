#include "analysis/wording/caller.hpp"

#include <algorithm>

#include "model/path.hpp"

namespace lockstep {
namespace {

using Language = CallerOfCollective::Language;

Language language_of(const std::string& file) {
    const size_t dot = file.rfind('.');
    // Python names code that has no file "<stdin>" or "<string>".
    if (file.starts_with('<') || file.ends_with(".py")) return Language::python;
    if (dot == std::string::npos) return Language::unknown;
    const std::string ending = file.substr(dot + 1);
    if (ending == "c") return Language::c;
    if (ending.starts_with('f') || ending.starts_with('F')) return Language::fortran;
    constexpr std::string_view of_cpp[] = {"cpp", "cc", "cxx", "C", "hpp", "hh", "hxx", "cu"};
    return std::ranges::count(of_cpp, ending) > 0 ? Language::cpp : Language::unknown;
}

// It compares the call with the others' calls of the same number, which are those that it met.
std::optional<std::string> parting_entry(const Trace& trace, CallRef call, const Path& path) {
    const CommId comm = trace.context(call).comm;
    if (comm == no_id || path.entries.empty()) return std::nullopt;
    std::optional<std::string> parting;
    for (const Member& member : trace.comms[comm].members) {
        const std::optional<uint32_t> position = member.calls.position_of_seq(trace.seq(call));
        if (!position || member.process == call.process) continue;
        const Path other = path_of(trace, CallRef{member.process, member.calls.calls()[*position]});
        if (!other.site || other.site->location() != path.site->location()) return std::nullopt;
        const auto own = std::ranges::mismatch(path.entries, other.entries, {}, &Site::function, &Site::function).in1;
        if (own == path.entries.begin()) return std::nullopt;
        // The last entry may be no more than the name of the collective.
        if (path.entries.end() - own > 1) return (*own)->function;
        parting = "";
    }
    return parting;
}

}  // namespace

bool is_installed(const Site& frame) {
    if (frame.role != FrameRole::own) return true;
    // A frame with a line has a package's name for its module, in place of a path.
    if (!frame.file.empty()) return !frame.module.empty() && frame.module.find('/') == std::string::npos;
    constexpr std::string_view folders[] = {"/usr/lib", "/usr/bin/", "/usr/local/", "/lib", "/opt/"};
    return frame.module.find("-packages/") != std::string::npos ||
           std::ranges::any_of(folders, [&](std::string_view folder) { return frame.module.starts_with(folder); });
}

std::string CallerOfCollective::mpi_name(std::string_view name) const {
    return (language == Language::python ? "MPI." : "MPI_") + std::string{name};
}

std::string CallerOfCollective::corrected_name(std::string_view name) const {
    switch (through_library ? Language::unknown : language) {
        case Language::c: return "lockstep_" + std::string{name};
        case Language::cpp: return "lockstep::collectives::" + std::string{name};
        case Language::python: return "lockstep.collectives." + std::string{name};
        case Language::fortran:
        case Language::unknown: break;
    }
    return "";
}

CallerOfCollective caller_of(const Trace& trace, CallRef call) {
    const Path path = call ? path_of(trace, call) : Path{};
    if (!path.site) return {};
    const auto is_backward = [](const Site* frame) { return frame->function.ends_with("backward"); };
    return {.language = language_of(path.site->file),
            .through_library = !path.entries.empty() || is_installed(*path.site),
            .entry = path.entries.empty() ? "" : path.entries.front()->function,
            .parting_entry = parting_entry(trace, call, path),
            .in_backward_pass =
                trace.fingerprint(call).api == Api::torch && std::ranges::any_of(path.entries, is_backward)};
}

}  // namespace lockstep
