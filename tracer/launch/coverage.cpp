#include "launch/coverage.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "launch/command_line.hpp"
#include "launch/elf_file.hpp"
#include "launch/job.hpp"
#include "launch/nccl_profiler.hpp"
#include "launch/own_files.hpp"

namespace lockstep {
namespace {

using Words = std::vector<std::string>;

const std::set<std::string>& telling_symbols() {
    static const std::set<std::string> symbols{"MPI_Init",    "MPI_Init_thread", "PMPI_Init", "ompi_mpi_comm_world",
                                               "MPIR_Dup_fn", "ncclAllReduce"};
    return symbols;
}

void inspect_mpi_library(const NeededLibrary& library, const ElfFile& file, Coverage& coverage) {
    const MpiAbi* abi = abi_of_library(library.name, [&](const char* name) { return file.defined.contains(name); });
    if (abi == nullptr) {
        coverage.obstacles.push_back(
            fmt::format("{} is an MPI with an unknown ABI, so its calls pass untraced. Lockstep knows the ABIs of Open "
                        "MPI and MPICH, and MPI 5's standard one.",
                        library.path));
    } else if (!has_back_end(*abi)) {
        coverage.obstacles.push_back(
            fmt::format("{} has the {} ABI, for which this Lockstep has no back end. Build Lockstep again with "
                        "-DLOCKSTEP_MPICC= and that MPI's mpicc.",
                        library.path, abi->name));
    } else {
        coverage.facts.push_back(fmt::format("MPI: {}, traced by the {} back end", library.path, abi->name));
    }
}

void inspect_static_nccl(const std::string& path, Coverage& coverage) {
    if (const std::optional<std::string> other = other_nccl_profiler()) {
        coverage.obstacles.push_back(fmt::format(
            "NCCL is linked statically into {}, and {} keeps Lockstep's profiler plugin out, so its calls go untraced. "
            "Set {}={}.",
            path, *other, nccl_profiler_variable, preloaded_nccl_profiler));
    } else if (file_holds_text(path, nccl_profiler_variable)) {
        coverage.facts.push_back(
            fmt::format("NCCL: linked statically into {}, traced by the profiler plugin if it is 2.26 or later", path));
    } else {
        coverage.obstacles.push_back(
            fmt::format("NCCL is linked statically into {}, so its calls go untraced. Link it to libnccl.so, or use "
                        "NCCL 2.26 or later.",
                        path));
    }
}

// Returns whether the file needs an MPI library.
bool inspect_libraries(const std::string& path, Coverage& coverage) {
    bool has_mpi = false;
    for (const NeededLibrary& library : needed_libraries(path)) {
        const std::optional<ElfFile> file = read_elf(library.path, telling_symbols());
        if (!file) {
            coverage.obstacles.push_back(
                fmt::format("{} needs {}, which the loader does not find. Set LD_LIBRARY_PATH as for the job.", path,
                            library.name));
        } else if (file->defined.contains("PMPI_Init")) {
            inspect_mpi_library(library, *file, coverage);
            has_mpi = true;
        } else if (file->defined.contains("MPI_Init") && library.name != "liblockstep.so") {
            coverage.facts.push_back(fmt::format("{} defines MPI functions too. Lockstep comes first", library.path));
        } else if (library.name.starts_with("libnccl.so")) {
            coverage.facts.push_back(fmt::format("NCCL: {}, traced", library.path));
            if (const std::optional<std::string> other = other_nccl_profiler())
                coverage.facts.push_back(
                    *other + " keeps Lockstep's profiler plugin out, so when NCCL's calls finish is unknown");
        } else if (file->defined.contains("ncclAllReduce")) {
            inspect_static_nccl(library.path, coverage);
        }
    }
    return has_mpi;
}

bool gains_privileges(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) return false;
    return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
           ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid());
}

// Why the loader would not preload the tracer into this program; empty if it would.
std::string preload_obstacle(const std::string& path, const ElfFile& program) {
    const ElfFile self = read_elf("/proc/self/exe").value_or(program);
    if (program.machine != self.machine || program.bits != self.bits) {
        return "is built for another processor than Lockstep, so nothing in it is traced. Build Lockstep for it.";
    }
    if (program.loader.empty()) return "is statically linked, so nothing in it is traced. Link it without -static.";
    if (gains_privileges(path)) return "is set-user-ID or set-group-ID, so the loader ignores LD_PRELOAD. Run a copy.";
    return "";
}

void inspect_binary(const std::string& path, const ElfFile& program, Coverage& coverage) {
    if (const std::string obstacle = preload_obstacle(path, program); !obstacle.empty()) {
        coverage.obstacles.push_back(fmt::format("{} {}", path, obstacle));
        return;
    }
    const size_t known = coverage.facts.size() + coverage.obstacles.size();
    const bool needs_mpi = inspect_libraries(path, coverage);
    const bool defines_mpi = program.defined.contains("MPI_Init") || program.defined.contains("MPI_Init_thread");
    if (needs_mpi && defines_mpi) {
        coverage.obstacles.push_back(
            fmt::format("{} defines MPI functions itself, as a linked-in profiler does, and those go untraced. Link it "
                        "without that tool.",
                        path));
    } else if (!needs_mpi &&
               (defines_mpi || file_holds_text(path, "MPIR_CVAR_") || file_holds_text(path, "ompi_mpi_init"))) {
        coverage.obstacles.push_back(fmt::format(
            "MPI is linked statically into {}, so its calls go untraced. Link it to the shared MPI library.", path));
    }
    if (program.defined.contains("ncclAllReduce") ||
        (!program.imported.contains("ncclAllReduce") && file_holds_text(path, "NCCL INFO"))) {
        inspect_static_nccl(path, coverage);
    }
    if (known == coverage.facts.size() + coverage.obstacles.size()) {
        coverage.facts.push_back(fmt::format("{} links neither MPI nor NCCL. One that it loads later is traced", path));
    }
}

Words words_of(const std::string& line) {
    Words words;
    std::istringstream stream{line};
    for (std::string word; stream >> word && !word.starts_with('#');) words.push_back(word);
    return words;
}

// The option, after the interpreter at `python`, that keeps it from importing sitecustomize from PYTHONPATH.
std::string isolating_option(const Words& words, size_t python) {
    for (size_t index = python + 1; index < words.size() && words[index].starts_with('-'); ++index) {
        const std::string& option = words[index];
        if (option.starts_with("--")) continue;
        const size_t with_value = option.find_first_of("cmWX");
        const size_t isolating = option.find_first_of("IES");
        if (isolating < with_value) return {'-', option[isolating]};
        if (with_value == std::string::npos) continue;
        if (option[with_value] == 'c' || option[with_value] == 'm') break;
        if (with_value + 1 == option.size()) ++index;
    }
    return "";
}

// Whether this word is a launcher's option after which the ranks get only some of the environment.
bool holds_back_variables(const Words& words, size_t index) {
    const std::string& word = words[index];
    const std::string next = index + 1 < words.size() ? words[index + 1] : "";
    const auto under = [&](const char* launcher) { return std::ranges::count(words, launcher, base_name) > 0; };
    if (word.starts_with("--export=")) return under("srun") && !word.starts_with("--export=ALL");
    if (word == "--env=-*" || word == "--env-remove=*") return under("flux");
    // Those of MPICH and Intel MPI, which PALS also takes with two dashes.
    const std::string option = word.starts_with("--") ? word.substr(1) : word;
    if (option == "-genvlist" || option == "-envlist") return next.find("LD_PRELOAD") == std::string::npos;
    return option == "-genvnone" || option == "-envnone";
}

void inspect_words(const Words& words, const std::string& place, Coverage& coverage) {
    for (size_t index = 0; index < words.size(); ++index) {
        const std::string& word = words[index];
        if (const std::string option = is_python(word) ? isolating_option(words, index) : ""; !option.empty()) {
            coverage.obstacles.push_back(
                fmt::format("{} runs python {}, which skips Lockstep's hooks: torch.distributed goes untraced, and "
                            "mpi4py's calls lose their shapes and Python lines. Leave out {}.",
                            place, option, option));
        }
        if (base_name(word) == "env" && index + 1 < words.size() && words[index + 1] == "-i") {
            coverage.obstacles.push_back(fmt::format(
                "{} clears the environment with env -i. Set what `lockstep env` prints after that.", place));
        }
        if (base_name(word) == "pbsdsh") {
            coverage.obstacles.push_back(fmt::format(
                "{} runs pbsdsh, which forwards no variables. Set what `lockstep env` prints in what it starts.",
                place));
        }
        if (holds_back_variables(words, index)) {
            coverage.obstacles.push_back(
                fmt::format("{} keeps Lockstep's variables from the ranks with {}. Leave it out.", place, word));
        }
        for (const std::string variable : {"LD_PRELOAD", "PYTHONPATH"}) {
            const bool sets = word.starts_with(variable + "=");
            const bool keeps =
                word.find(variable, 1) != std::string::npos || word.find("lockstep") != std::string::npos;
            if (!sets || keeps) continue;
            coverage.obstacles.push_back(fmt::format(
                "{0} replaces {1}, which drops Lockstep from it. Write {1}=\"${1}:...\".", place, variable));
        }
    }
}

// The command on a script's #! line.
Words interpreter_of(const std::string& script) {
    return script.starts_with("#!") ? words_of(script.substr(2, script.find('\n') - 2)) : Words{};
}

void inspect_script(const std::string& path, Coverage& coverage) {
    const std::string text = small_text_file(path);
    const Words interpreter = interpreter_of(text);
    inspect_words(interpreter, path + ":1", coverage);
    if (path.ends_with(".py") || std::ranges::any_of(interpreter, is_python)) return;
    coverage.facts.push_back(
        fmt::format("{} is a script. Name the programs that it starts to have them checked", path));
    std::istringstream lines{text};
    int number = 0;
    for (std::string line; std::getline(lines, line);) {
        inspect_words(words_of(line), fmt::format("{}:{}", path, ++number), coverage);
    }
}

std::optional<std::string> python_of(const Words& command) {
    for (const std::string& word : command) {
        if (is_python(word)) return find_program(word);
        for (const std::string& part : interpreter_of(small_text_file(find_program(word).value_or(word)))) {
            if (is_python(part)) return find_program(part);
        }
    }
    return main_program(command).ends_with(".py") ? find_program("python3") : std::nullopt;
}

// Prints lines of a key and a value. It imports none of the packages.
constexpr const char* python_probe = R"(
import glob, importlib.util, sys
print("version", "%d.%d" % sys.version_info[:2])
if sys.version_info < (3, 9) or sys.implementation.name != "cpython":
    print("unsupported", sys.implementation.name)
for name, pattern in ("mpi4py", "/MPI*.so"), ("torch", "/lib/libtorch_cuda.so"), ("heat", "/*.so"):
    spec = importlib.util.find_spec(name)
    for folder in spec and spec.submodule_search_locations or []:
        print("package", name, "in", folder)
        for library in glob.glob(glob.escape(folder) + pattern):
            print(name, library)
)";

void inspect_other_stacks(const std::string& python, const Words& command, Coverage& coverage) {
    Words probe_command{python, own_python_folder() + "/lockstep/_stacks.py"};
    std::ranges::copy_if(command, std::back_inserter(probe_command),
                         [](const std::string& word) { return word.ends_with(".py"); });
    Job probe{{.command = probe_command, .capture_output = true}};
    if (!probe.wait_for(std::chrono::seconds{60})) return;
    std::istringstream lines{probe.standard_output()};
    for (std::string kind, text; lines >> kind && std::getline(lines >> std::ws, text);) {
        if (kind == "fact") coverage.facts.push_back(text);
        if (kind == "problem") coverage.obstacles.push_back(text);
    }
}

}  // namespace

bool has_back_end(const MpiAbi& abi) {
    return access(own_path(fmt::format("lib/lockstep/liblockstep_mpi_{}.so", abi.name)).c_str(), R_OK) == 0;
}

Coverage inspect_command(const Words& command) {
    Coverage coverage;
    inspect_words(command, "The command", coverage);
    const std::string program = main_program(command);
    const std::string path = find_program(program).value_or(program);
    if (is_python(program) || access(path.c_str(), R_OK) != 0) return coverage;
    if (const std::optional<ElfFile> binary = read_elf(path, telling_symbols())) {
        inspect_binary(path, *binary, coverage);
    } else {
        inspect_script(path, coverage);
    }
    return coverage;
}

void inspect_python_packages(const Words& command, Coverage& coverage) {
    const std::optional<std::string> python = python_of(command);
    if (!python) return;
    Job probe{{.command = {*python, "-c", python_probe}, .capture_output = true}};
    if (probe.wait_for(std::chrono::seconds{60}).value_or(JobStatus{.code = 1}).exit_status() != 0) {
        coverage.obstacles.push_back(fmt::format("{} does not run as CPython 3.9 or later does.", *python));
    }
    std::istringstream lines{probe.standard_output()};
    for (std::string key, value; lines >> key && std::getline(lines >> std::ws, value);) {
        if (key == "version") {
            coverage.facts.push_back(fmt::format("Python {}: {}", value, *python));
        } else if (key == "unsupported") {
            coverage.obstacles.push_back(fmt::format(
                "The Python hooks need CPython 3.9 or later, so under {} torch.distributed goes untraced.", *python));
        } else if (key == "package") {
            coverage.facts.push_back(value);
        } else if (key == "mpi4py") {
            // A wheel has a module for each ABI, and picks the first whose library is there.
            Coverage module;
            if (!inspect_libraries(value, module)) continue;
            coverage.facts.insert(coverage.facts.end(), module.facts.begin(), module.facts.end());
            coverage.obstacles.insert(coverage.obstacles.end(), module.obstacles.begin(), module.obstacles.end());
        } else if (key == "torch" &&
                   !read_elf(value, telling_symbols()).value_or(ElfFile{}).imported.contains("ncclAllReduce")) {
            coverage.facts.emplace_back(
                "this PyTorch uses no shared NCCL library. Its collectives are traced in Python");
        }
    }
    inspect_other_stacks(*python, command, coverage);
}

}  // namespace lockstep
