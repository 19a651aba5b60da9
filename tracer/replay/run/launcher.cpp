#include "replay/run/launcher.hpp"

#include <filesystem>

#include "interface/variables.hpp"
#include "launch/own_mpi_job.hpp"
#include "launch/tracer_environment.hpp"
#include "replay/run/torch_job.hpp"

namespace lockstep::replay {
namespace {

EnvironmentChanges recording_variables(const std::string& trace_path, const std::string& folder) {
    EnvironmentChanges variables = tracer_environment();
    for (const char* name : variable::all) variables[name] = "";
    variables[variable::trace] = std::filesystem::absolute(trace_path).string();
    variables[variable::run_id] = run_id_of(folder);
    variables[variable::supervised] = "1";
    return variables;
}

}  // namespace

std::vector<std::string> available_mpis() { return mpis_of_program("replay"); }

std::string run_id_of(const std::string& folder) { return folder.substr(folder.rfind('-') + 1); }

JobOptions job_for(const Plan& plan, Issuer issuer, const RunOptions& options, const std::string& folder) {
    const EnvironmentChanges of_ranks =
        options.trace_path.empty() ? EnvironmentChanges{} : recording_variables(options.trace_path, folder);
    if (issuer == Issuer::torch) return torch_job_for(plan, options, folder, of_ranks);
    OwnMpiJob job{.program = "replay",
                  .without_mpi = "--backend torch and --emit still work",
                  .argument = folder,
                  .launcher = options.launcher,
                  .ranks = plan.ranks(),
                  .mpi = options.mpi,
                  .recorded_library = plan.recorded_library,
                  .of_ranks = of_ranks};
    return job_options_for(std::move(job));
}

}  // namespace lockstep::replay
