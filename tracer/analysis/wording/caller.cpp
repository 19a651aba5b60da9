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

}  // namespace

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
            .through_library = !path.entries.empty() || path.site->role != FrameRole::own,
            .entry = path.entries.empty() ? "" : path.entries.front()->function,
            .in_backward_pass =
                trace.fingerprint(call).api == Api::torch && std::ranges::any_of(path.entries, is_backward)};
}

}  // namespace lockstep
