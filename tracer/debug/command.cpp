#include "debug/command.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "feed/protocol.hpp"
#include "interface/launchers.hpp"
#include "interface/variables.hpp"
#include "launch/command_line.hpp"
#include "launch/own_files.hpp"
#include "launch/tracer_environment.hpp"

namespace lockstep::debug {
namespace {

// Inside an allocation, MPI would take these for its launcher's and wait for the other ranks.
void leave_any_job(EnvironmentChanges& changes) {
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string name{*entry, std::strcspn(*entry, "=")};
        for (const char* start : {"PMI_", "PMIX_", "OMPI_COMM_WORLD_", "OMPI_MCA_orte_", "SLURM_", "TORCHELASTIC_"}) {
            if (name.starts_with(start)) changes[name] = std::nullopt;
        }
    }
    for (const LauncherVariables& launcher : launcher_variables) changes[launcher.rank] = std::nullopt;
}

EnvironmentChanges environment_for(const Record& record, Debugger debugger, const std::string& folder) {
    EnvironmentChanges changes = tracer_environment();
    for (const char* name : variable::all) changes[name] = std::nullopt;
    leave_any_job(changes);
    // It must come after the tracer, whose PMPI functions call the next ones. The loader splits the list at spaces.
    const std::string alone = own_file("lib/liblockstep_alone.so");
    changes["LD_PRELOAD"] =
        changes["LD_PRELOAD"].value() + ":" + (alone.find(' ') == alone.npos ? alone : base_name(alone));

    // The tracer needs a spool to describe calls, though nobody reads it.
    changes[variable::feed] = folder;
    changes[variable::trace] = folder + "/rerun.db";
    changes[variable::supervised] = changes[variable::messages] = "1";
    changes[variable::payload] = "hash";
    changes[variable::max_size] = "16M";
    if (debugger == Debugger::pdb) changes[variable::debugger] = "pdb";

    // Open MPI then starts no daemon, and looks for no network.
    changes["OMPI_MCA_ess_singleton_isolated"] = "1";
    changes["OMPI_MCA_pml"] = "ob1";
    changes["OMPI_MCA_btl"] = "self";
    // What the program has printed must show at a stop.
    changes["PYTHONUNBUFFERED"] = changes["GFORTRAN_UNBUFFERED_PRECONNECTED"] = "1";
    if (!record.answers(AnswerKind::torch_launch, 0).empty()) {
        changes["RANK"] = std::to_string(record.process().rank);
        changes["WORLD_SIZE"] = std::to_string(record.process().world_size);
        changes["MASTER_ADDR"] = "127.0.0.1";
        changes["MASTER_PORT"] = "29500";
    }
    return changes;
}

// The variables are the program's alone, since gdb has a Python of its own.
JobOptions under_gdb(const JobOptions& job, const Target& target) {
    std::vector<std::string> words{"gdb", "-q", "-x", own_python_folder() + "/lockstep/_gdb.py"};
    const auto add = [&](std::string command) { words.insert(words.end(), {"-ex", std::move(command)}); };
    for (const auto& [name, value] : job.environment)
        add(value ? fmt::format("set environment {}={}", name, *value) : "unset environment " + name);
    add(fmt::format("python stop_in('{}')", feed::breakpoint));
    if (target.at_exit) add("python stop_in('exit')");
    add("run");
    words.emplace_back("--args");
    words.insert(words.end(), job.command.begin(), job.command.end());
    return {.command = std::move(words)};
}

}  // namespace

Debugger debugger_for(const std::vector<std::string>& program, const std::string& name) {
    if (has_launcher(program)) {
        throw Error{fmt::format(
            "the rank runs alone, so give the program and its arguments without a launcher, as in: -- {}",
            main_program(program).ends_with(".py") ? "python " + main_program(program) : main_program(program))};
    }
    require_program(program.front());
    const std::string script = small_text_file(find_program(program.front()).value());
    const std::string interpreter = script.substr(0, script.find('\n'));
    const bool runs_python = std::ranges::any_of(program, is_python) || interpreter.find("python") != std::string::npos;
    if (name == "none") return Debugger::none;
    if (name == "pdb" && !runs_python && script.empty())
        throw Error{
            fmt::format("pdb debugs Python, and {} is a compiled program; use --debugger gdb", program.front())};
    if (name == "pdb" || (name.empty() && runs_python)) return Debugger::pdb;
    if (!script.empty()) {
        throw Error{
            fmt::format("gdb cannot run the script {}. Give the program that it starts, or use --debugger pdb or none",
                        program.front())};
    }
    if (!find_program("gdb")) throw Error{"gdb is not on PATH. Install it, or use --debugger none"};
    return Debugger::gdb;
}

JobOptions job_for(const Record& record, const std::vector<std::string>& program, Debugger debugger,
                   const Target& target, const std::string& folder) {
    const JobOptions job{.command = program, .environment = environment_for(record, debugger, folder)};
    return debugger == Debugger::gdb ? under_gdb(job, target) : job;
}

}  // namespace lockstep::debug
