#include "store/frame_roles.hpp"

#include <algorithm>
#include <filesystem>
#include <set>
#include <span>

namespace lockstep::store {
namespace {

using symbols::ResolvedFrame;
using Kind = Origin::Kind;

struct Sorted : ResolvedFrame {
    Origin origin;
};

bool lies_in(const std::string& path, const std::string& folder) {
    return path.starts_with(folder) && (path.size() == folder.size() || folder == "/" || path[folder.size()] == '/');
}

bool is_named_as_own(const ResolvedFrame& frame, const spool::PathRules& rules) {
    if (rules.own.empty()) return false;
    for (const std::string& path : {frame.site.file, frame.module}) {
        if (!path.starts_with('/')) continue;
        std::error_code ignored;
        const std::string real = std::filesystem::weakly_canonical(path, ignored);
        const auto holds = [&](const std::string& own) { return lies_in(path, own) || lies_in(real, own); };
        if (std::ranges::any_of(rules.own, holds)) return true;
    }
    return false;
}

Origin origin_of(const ResolvedFrame& frame, const spool::PathRules& rules, Origins& origins) {
    Origin origin =
        frame.native ? origins.of_native(frame.module, frame.site.file) : origins.of_script(frame.site.file);
    if (origin.library != "lockstep" && is_named_as_own(frame, rules)) return {};
    // MPI's C++ bindings are inline functions.
    if (frame.short_name.starts_with("MPI::") || frame.short_name.starts_with("PMPI::")) return {Kind::binding, "mpi"};
    return origin;
}

bool is_fortran(const Site& site) {
    const std::string ending = std::filesystem::path{site.file}.extension();
    return ending.starts_with(".f") || ending.starts_with(".F") || site.function == "MAIN__";
}

// Some frames are in the user's program, but were written by a compiler or by Python.
void mark_generated_frames(std::span<Sorted> frames) {
    for (size_t depth = 0; depth < frames.size(); ++depth) {
        Sorted& frame = frames[depth];
        const bool outermost = depth + 1 == frames.size();
        const Sorted* const callee = depth > 0 ? &frames[depth - 1] : nullptr;
        const bool called_by_runtime = outermost || frames[depth + 1].origin.kind == Kind::runtime;
        if (frame.site.file == "<string>" && (outermost || frame.site.function.ends_with("__init__"))) {
            // A dataclass's constructor, or what starts a process of multiprocessing.
            frame.origin.kind =
                callee != nullptr && callee->site.file == "<string>" ? frame.origin.kind : Kind::user_without_lines;
        } else if (frame.native && callee != nullptr) {
            const bool starts_c = outermost && callee->origin.kind == Kind::runtime && frame.site.file.empty();
            const bool starts_fortran = frame.site.function == "main" && called_by_runtime &&
                                        (frame.site.file.empty() ? callee->site.function == "MAIN__"
                                                                 : is_fortran(frame.site) && is_fortran(callee->site));
            if (starts_c || starts_fortran) frame.origin = {Kind::runtime, frame.origin.library};
        }
    }
}

// NCCL's profiler plugin is called from deep inside NCCL, which may be linked into the user's program.
void mark_frames_of_nccl(std::span<Sorted> frames) {
    static const std::set<std::string_view> entries{
        "ncclAllReduce", "ncclAllGather", "ncclReduceScatter", "ncclBroadcast", "ncclBcast",
        "ncclReduce",    "ncclAlltoAll",  "ncclGather",        "ncclScatter",   "ncclSend",
        "ncclRecv",      "ncclGroupEnd",  "ncclEnqueueCheck"};
    bool inside = false;
    for (size_t depth = frames.size(); depth-- > 0;) {
        Sorted& frame = frames[depth];
        inside = inside || (frame.native && entries.contains(frame.short_name));
        if (inside && frame.origin.kind < Kind::runtime) frame.origin = {Kind::binding, "libnccl"};
    }
}

void mark_own_frames(std::span<Sorted> frames) {
    Kind best = Kind::tracer;
    for (const Sorted& frame : frames) best = std::min(best, frame.origin.kind);
    for (Sorted& frame : frames) {
        frame.site.role = frame.origin.kind == best && best < Kind::runtime ? FrameRole::own : FrameRole::inner;
        if (frame.origin.kind == Kind::user) continue;
        frame.site.module = frame.site.file.empty() && frame.native ? frame.module : frame.origin.library;
    }
}

// "Trainer.train" and "Dataset.__setitem__" are, "_FitLoop.run" and "wraps.<locals>.inner" are not.
bool is_public_in_python(std::string_view name) {
    for (size_t start = 0; start < name.size();) {
        const std::string_view part = name.substr(start, name.find('.', start) - start);
        const bool special = part.starts_with("__") && part.ends_with("__");
        if (part.starts_with('<') || (part.starts_with('_') && !special)) return false;
        start += part.size() + 1;
    }
    return !name.empty();
}

bool could_be_entry(const Sorted& frame) {
    return frame.origin.has_entries &&
           (frame.native ? !frame.short_name.empty() : is_public_in_python(frame.short_name));
}

// Each library has one, where it was entered. The Python package that the user called has all its public functions,
// since one call of those may run a whole training; but PyTorch's would be every layer of a model.
void mark_entries(std::span<Sorted> below_site) {
    std::set<std::string> libraries;
    std::set<std::string> names;
    std::string called_package;
    for (size_t depth = below_site.size(); depth-- > 0;) {
        Sorted* const frame = &below_site[depth];
        if (!could_be_entry(*frame)) continue;
        const Origin& origin = frame->origin;
        if (names.empty() && origin.repeats_call) return;
        if (names.empty() && !frame->native && origin.library != "torch") called_package = origin.library;
        const bool wanted = libraries.insert(origin.library).second || origin.library == called_package;
        if (!wanted || !names.insert(frame->short_name).second) continue;
        frame->site.role = FrameRole::entry;
        frame->site.function = frame->short_name;
    }
}

}  // namespace

ResolvedCallSite sort_frames(std::vector<ResolvedFrame> resolved, const spool::PathRules& rules, Origins& origins) {
    std::vector<Sorted> frames;
    for (ResolvedFrame& frame : resolved) {
        if (frame.site.file.starts_with('/'))
            frame.site.file = std::filesystem::path{frame.site.file}.lexically_normal();
        Origin origin = origin_of(frame, rules, origins);
        if (origin.kind != Kind::tracer) frames.push_back({std::move(frame), std::move(origin)});
    }
    if (frames.empty()) return {};
    mark_generated_frames(frames);
    mark_frames_of_nccl(frames);
    mark_own_frames(frames);

    const auto own = std::ranges::find(frames, FrameRole::own, [](const Sorted& frame) { return frame.site.role; });
    if (own != frames.end()) mark_entries({frames.begin(), own});
    const Sorted& site = own != frames.end() ? *own : frames.front();
    ResolvedCallSite call_site{site.site};
    call_site.site->role = FrameRole::own;
    if (!site.native) call_site.site->function.erase(0, site.site.function.rfind('.') + 1);
    for (Sorted& frame : frames) {
        if (!rules.cut || frame.site.role != FrameRole::inner) call_site.stack.push_back(std::move(frame.site));
    }
    if (rules.cut && call_site.stack.size() == 1) call_site.stack.clear();
    return call_site;
}

}  // namespace lockstep::store
