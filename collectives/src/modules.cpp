// Finds the process's MPI, and loads the modules that lie beside this library.
#include "modules.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "gpu.hpp"

namespace lockstep::collectives {
namespace {

struct MpiLibrary {
    std::string path;
    void* handle = nullptr;
    bool initialised = false;
};

template <typename Function>
Function* function_in(void* handle, const char* name) {
    return reinterpret_cast<Function*>(dlsym(handle, name));
}

// Read at load time, since a relative path would not outlast a change of the working folder.
const std::string own_folder = [] {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&stop_mpi), &self);
    char* resolved = realpath(self.dli_fname, nullptr);
    const std::string path = resolved ? resolved : self.dli_fname;
    std::free(resolved);
    return path.substr(0, path.rfind('/') + 1);
}();

void* load_module(const std::string& name, const std::string& what) {
    const std::string path = own_folder + "liblockstep_collectives_" + name + ".so";
    void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle) throw Error{ErrorKind::unsupported, "this build of Lockstep cannot use " + what + ": " + dlerror()};
    return handle;
}

// Python loads libraries with RTLD_LOCAL, where a plain dlsym does not look. An initialised MPI comes first.
MpiLibrary find_loaded_mpi() {
    std::vector<std::string> paths;
    dl_iterate_phdr(
        [](dl_phdr_info* object, size_t, void* found) {
            const std::string_view path = object->dlpi_name;
            if (path.substr(path.rfind('/') + 1).starts_with("libmpi")) {
                static_cast<std::vector<std::string>*>(found)->emplace_back(path);
            }
            return 0;
        },
        &paths);
    MpiLibrary best;
    for (const std::string& path : paths) {
        void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
        auto* const is_initialised = handle ? function_in<int(int*)>(handle, "PMPI_Initialized") : nullptr;
        if (!is_initialised) continue;
        int initialised = 0;
        is_initialised(&initialised);
        if (!best.handle || (initialised && !best.initialised)) best = {path, handle, initialised != 0};
    }
    return best;
}

void load_the_launchers_mpi() {
    if (const char* chosen = std::getenv("LOCKSTEP_MPI_LIBRARY"); chosen && *chosen) {
        if (dlopen(chosen, RTLD_NOW | RTLD_GLOBAL)) return;
        throw Error{ErrorKind::unsupported, std::string{"cannot load LOCKSTEP_MPI_LIBRARY: "} + dlerror()};
    }
    // Under another MPI's launcher, every process would believe that it is alone.
    std::vector<const char*> names;
    const bool under_open_mpi = std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr;
    if (under_open_mpi || !std::getenv("PMI_RANK")) names.push_back("libmpi.so.40");
    if (!under_open_mpi) names.insert(names.end(), {"libmpich.so.12", "libmpi.so.12"});
    names.push_back("libmpi_abi.so.1");
    for (const char* name : names) {
        if (dlopen(name, RTLD_NOW | RTLD_GLOBAL)) return;
    }
    throw Error{ErrorKind::unsupported,
                "found no MPI library to load. Import mpi4py first, name the library in LOCKSTEP_MPI_LIBRARY, or "
                "initialise torch.distributed"};
}

Mpi& bind_to_loaded_mpi() {
    const MpiLibrary library = find_loaded_mpi();
    if (!library.handle) throw Error{ErrorKind::unsupported, "the process has loaded no MPI library; link one"};
    const bool open_mpi = dlsym(library.handle, "ompi_mpi_comm_world") != nullptr;
    const bool standard = library.path.substr(library.path.rfind('/') + 1).starts_with("libmpi_abi");
    if (!open_mpi && !standard && !dlsym(library.handle, "MPIR_Dup_fn")) {
        throw Error{ErrorKind::unsupported, library.path + " has neither Open MPI's ABI, nor MPICH's, nor MPI 5's"};
    }
    // The module is not linked to the MPI, and finds its symbols in the global scope.
    dlopen(library.path.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    void* module = load_module(standard ? "mpiabi" : open_mpi ? "openmpi" : "mpich", library.path);
    return *function_in<Mpi*()>(module, "lockstep_collectives_mpi_v1")();
}

Mpi& loaded_mpi() {
    static Mpi& mpi = bind_to_loaded_mpi();
    return mpi;
}

}  // namespace

Mpi& running_mpi() {
    Mpi& mpi = loaded_mpi();
    if (!mpi.running()) throw Error{ErrorKind::invalid_argument, "MPI is not initialised, or is already finalised"};
    return mpi;
}

bool mpi_is_running() { return find_loaded_mpi().initialised && loaded_mpi().running(); }

bool start_mpi() {
    if (find_loaded_mpi().initialised) return false;
    if (!find_loaded_mpi().handle) load_the_launchers_mpi();
    loaded_mpi().start();
    return true;
}

void stop_mpi() {
    if (loaded_mpi().running()) loaded_mpi().stop();
}

Gpu& gpu() {
    static Gpu& found = []() -> Gpu& {
        constexpr const char* entry = "lockstep_collectives_gpu_v1";
        auto* open = function_in<Gpu*()>(RTLD_DEFAULT, entry);
        return *(open ? open : function_in<Gpu*()>(load_module("cuda", "CUDA tensors"), entry))();
    }();
    return found;
}

}  // namespace lockstep::collectives
