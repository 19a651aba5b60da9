#include "spool/identify.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

#include "interface/launchers.hpp"
#include "model/hash.hpp"
#include "spool/file.hpp"
#include "spool/size_cap.hpp"

namespace lockstep::spool {
namespace {

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

// MPICH's launcher names a launch nowhere in the environment, but one process serves all its ranks on a host.
std::string hydra_proxy() {
    ucred peer{};
    socklen_t size = sizeof peer;
    const std::string socket = variable("PMI_FD");
    if (socket.empty() || getsockopt(std::atoi(socket.c_str()), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return "";
    return std::to_string(peer.pid);
}

// Text that is the same on all ranks of this launch and, where the launcher allows, differs from that of other
// launches.
std::string launch_name(int32_t world_size) {
    const auto on_one_host = [&](const char* local_size) { return variable(local_size) == std::to_string(world_size); };
    if (const std::string run = variable("TORCHELASTIC_RUN_ID"); !run.empty()) {
        // Each host counts restarts for itself.
        return "torchrun " + run + " " +
               (on_one_host("LOCAL_WORLD_SIZE") ? variable("TORCHELASTIC_RESTART_COUNT") : "");
    }
    if (const std::string name = variable("PMIX_NAMESPACE"); !name.empty()) return "pmix " + name;
    if (!variable("MPI_LOCALNRANKS").empty()) {
        return "hydra " + variable("I_MPI_HYDRA_UUID") + variable("PMI_SPAWNED") + " " +
               (on_one_host("MPI_LOCALNRANKS") ? hydra_proxy() : "");
    }
    if (const std::string port = variable("MASTER_PORT"); !port.empty()) return "port " + port;
    for (const LauncherVariables& launcher : launcher_variables) {
        if (launcher.launch == nullptr || variable(launcher.launch).empty()) continue;
        // With another size, it has started only the hosts' parts of this launch.
        if (launcher.size == nullptr || number_in_variable(launcher.size) == world_size)
            return "step " + variable(launcher.launch);
    }
    return "";
}

std::string host_name() {
    char name[256] = {};
    gethostname(name, sizeof name - 1);
    return name;
}

}  // namespace

Identity identify(const WriterOptions& options) {
    const std::string command = read_start("/proc/self/cmdline", 1024);
    Identity identity{
        .run_id = options.run_id.substr(0, 1024),
        .launch = (options.launch.empty() ? launch_name(options.world_size) : options.launch).substr(0, 512),
        .rank = options.rank,
        .world_size = options.world_size,
        .pid = getpid(),
        .host = options.host.empty() ? host_name() : options.host.substr(0, 255),
        .program = command.substr(0, command.find('\0')),
        .visible_devices = variable("CUDA_VISIBLE_DEVICES").substr(0, 768),
        .boot = {boot_identity()},
        .clock = {clock_identity()},
        .paths = options.paths};
    share_out_cap(options, identity);
    identity.file = {hash_of(identity.boot.value, hash_text(identity.host), identity.pid, identity.rank, unix_ns())};
    return identity;
}

}  // namespace lockstep::spool
