#include "store/origins.hpp"

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <string_view>

namespace lockstep::store {
namespace {

using Kind = Origin::Kind;
using Names = std::initializer_list<std::string_view>;

// Not all of /usr: containers and some sites keep users' work in /usr/src or /usr/workspace.
const Names system_folders = {"/usr/lib",    "/usr/bin/",   "/usr/sbin/",  "/usr/include/", "/usr/share/",
                              "/usr/local/", "/lib/",       "/lib64/",     "/bin/",         "/sbin/",
                              "/opt/",       "/nix/store/", "/gnu/store/", "/snap/",        "/cvmfs/"};
const Names package_folders = {"/site-packages/", "/dist-packages/"};
const Names folders_of_a_prefix = {"/bin/", "/lib/", "/lib64/", "/libexec/", "/include/"};
// Those of conda, a virtual environment, Spack and EasyBuild.
const Names marks_of_a_prefix = {"/conda-meta", "/pyvenv.cfg", "/.spack/spec.json", "/.spack/spec.yaml",
                                 "/easybuild/reprod"};
const Names packages_anywhere = {"torch", "heat", "mpi4py", "lockstep"};

const Names runtime_libraries = {"libc.so",  "libc-",   "libpthread", "ld-linux", "ld-2.",       "libstdc++", "libc++",
                                 "libgcc_s", "libgomp", "libomp.",    "libiomp5", "libgfortran", "linux-vdso"};
const Names binding_libraries = {"libmpi.",  "libmpi_abi", "libmpi_mpifh", "libmpi_usempi", "libmpi_cxx",
                                 "libmpich", "libmpifort", "libmpicxx",    "libopen-",      "mca_",
                                 "libffi",   "libpython",  "python3",      "liblockstep"};
const Names torch_bindings = {"torch/_ops.py", "torch/distributed/c10d_logger.py"};
const Names collectives_of_frameworks = {"torch/distributed/distributed_c10d.py",
                                         "torch/distributed/_functional_collectives",
                                         "heat/core/communication.py",
                                         "horovod/torch/mpi_ops.py",
                                         "horovod/tensorflow/mpi_ops.py",
                                         "horovod/tensorflow/__init__.py"};

bool starts_with_any(std::string_view text, Names starts) {
    return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// "numpy" from "numpy/core/numeric.py", and "six" from "six.py".
std::string first_name(const std::string& path) { return path.substr(0, path.find_first_of("/.")); }

bool is_standard_python(const std::string& file) {
    return contains(file, "/lib/python3") || contains(file, "/lib64/python3");
}

// torch.fx and torch.compile write these, under names that differ between ranks.
bool is_generated(const std::string& file) {
    return file.starts_with("<eval_with_key>") || contains(file, "/torchinductor_");
}

}  // namespace

bool Origins::exists(const std::string& path) {
    const auto [known, added] = existing_.try_emplace(path);
    std::error_code ignored;
    if (added) known->second = std::filesystem::exists(path, ignored);
    return known->second;
}

bool Origins::is_installed(const std::string& path) {
    if (starts_with_any(path, system_folders)) return true;
    if (std::ranges::any_of(package_folders, [&](std::string_view folder) { return contains(path, folder); })) {
        return true;
    }
    for (size_t slash = path.find('/'); slash != std::string::npos; slash = path.find('/', slash + 1)) {
        if (!starts_with_any(std::string_view{path}.substr(slash), folders_of_a_prefix)) continue;
        const std::string prefix = path.substr(0, slash);
        const auto has = [&](std::string_view mark) { return exists(prefix + std::string{mark}); };
        if (prefix.ends_with("/.local") || std::ranges::any_of(marks_of_a_prefix, has)) return true;
    }
    return false;
}

// "torch/nn/init.py"
std::optional<std::string> Origins::within_packages(const std::string& file) {
    for (const std::string_view folder : package_folders) {
        if (const size_t at = file.rfind(folder); at != std::string::npos) return file.substr(at + folder.size());
    }
    for (const std::string_view package : packages_anywhere) {
        const std::string folder = "/" + std::string{package} + "/";
        for (size_t at = file.find(folder); at != std::string::npos; at = file.find(folder, at + 1)) {
            const std::string parent = file.substr(0, at);
            if (exists(parent + folder + "__init__.py") && !exists(parent + "/__init__.py")) return file.substr(at + 1);
        }
    }
    return std::nullopt;
}

Origin Origins::of_script(const std::string& file) {
    if (is_generated(file)) return {Kind::binding, "torch"};
    // Cython puts its sources into tracebacks, by paths that held where the package was built.
    if ((file.ends_with(".pyx") || file.ends_with(".pxi")) && !exists(file)) return {Kind::binding, "cython"};
    if (const std::optional<std::string> path = within_packages(file)) {
        std::string package = first_name(*path);
        if (package == "lockstep")
            return {path->starts_with("lockstep/hooks/") ? Kind::tracer : Kind::binding, package};
        // JAX reaches a compiled function through Python only the first time, which need not be the same on all ranks.
        if (package == "mpi4py" || package == "jax" || starts_with_any(*path, torch_bindings))
            return {Kind::binding, package};
        const bool repeats_call = starts_with_any(*path, collectives_of_frameworks);
        const bool framework = package == "torch" || package == "heat";
        const Kind kind = repeats_call ? Kind::binding : framework ? Kind::framework : Kind::python_package;
        return {kind, std::move(package), true, repeats_call};
    }
    const std::string folder = file.substr(0, file.rfind('/') + 1);
    const bool is_command =
        folder.ends_with("/bin/") && !file.ends_with(".py") && (is_installed(file) || exists(folder + "python3"));
    if (file.starts_with("<frozen ") || is_standard_python(file) || is_command) return {Kind::runtime, "python"};
    return {};
}

Origin Origins::of_native(const std::string& module, const std::string& file) {
    const std::string name = base_name(module);
    if (module.empty()) return {Kind::runtime};
    if (starts_with_any(name, runtime_libraries)) return {Kind::runtime, name, true};
    if (starts_with_any(name, binding_libraries)) return {Kind::binding, name};
    // The functions of an extension module have a generator's names, if any. Whole libraries have folders of their own.
    const bool is_extension = contains(name, ".cpython-") || contains(name, ".abi3.");
    const bool is_bundled = contains(module, "libs/" + name) || contains(module, "/lib/" + name);
    if (is_extension || (!is_bundled && contains(module, "-packages/"))) {
        if (const Origin origin = of_script(module); origin.kind != Kind::user) return {Kind::binding, origin.library};
    }
    if (is_installed(module) && (file.empty() || contains(name, ".so"))) return {Kind::native_library, name, true};
    if (file.empty()) return {Kind::user_without_lines, name, !is_extension};

    constexpr std::string_view include = "/include/";
    const size_t headers = file.rfind(include);
    if (headers == std::string::npos || !is_installed(file)) return {};
    if (contains(file, "/c++/")) return {Kind::runtime, "c++"};
    std::string library = first_name(file.substr(headers + include.size()));
    if (library == "openmpi" || library == "mpicxx" || library == "lockstep") return {Kind::binding, library};
    return {Kind::native_library, std::move(library), true};
}

}  // namespace lockstep::store
