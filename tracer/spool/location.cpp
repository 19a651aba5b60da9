#include "spool/location.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "model/error.hpp"
#include "model/hash.hpp"
#include "spool/file.hpp"

namespace lockstep::spool {
namespace {

constexpr size_t longest_run_id = 1024;

// Text from a command line or the environment, as a part of a file's name.
std::string name_part(std::string_view text) {
    std::string part{text.substr(0, 64)};
    const auto unsafe = [](unsigned char letter) { return letter == '/' || letter <= ' ' || letter == 0x7f; };
    std::ranges::replace_if(part, unsafe, '_');
    return part;
}

Owner owner_of_file(const std::string& trace, std::string_view run_id) {
    struct stat status {};
    if (stat(trace.c_str(), &status) != 0) return Owner::nobody;
    if (!S_ISREG(status.st_mode)) return Owner::other_program;
    if (status.st_size == 0) return Owner::nobody;
    if (!has_trace_header(trace)) return Owner::other_program;
    // The table that holds the mark is SQLite's second page.
    return read_start(trace, 8192).find(owner_mark(run_id)) != std::string::npos ? Owner::this_run : Owner::other_run;
}

[[noreturn]] void refuse_folder(const std::string& folder, int error_number) {
    throw Error{"cannot write to " + folder + ": " + error_text(error_number)};
}

}  // namespace

uint64_t parse_max_size(std::string_view text) {
    double number = 0;
    const auto [rest, failure] =
        std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
    std::string unit{rest, text.data() + text.size()};
    std::ranges::transform(unit, unit.begin(), [](unsigned char letter) { return std::toupper(letter); });
    if (const size_t power = unit.empty() ? unit.npos : std::string_view{"KMGT"}.find(unit[0]); power != unit.npos) {
        number *= static_cast<double>(uint64_t{1024} << (10 * power));
        unit.erase(0, unit.substr(1) == "IB" ? 2 : 1);
    }
    if (failure != std::errc{} || !(unit.empty() || unit == "B") || !(number >= 0 && number <= 0x1p60)) {
        throw Error{"'" + std::string{text} + "' is not a size; write it like 500M or 2G"};
    }
    if (number < smallest_max_bytes) throw Error{"the size cap '" + std::string{text} + "' is below the least, 64K"};
    return static_cast<uint64_t>(number);
}

std::string folder_of(const std::string& trace) { return trace + ".spool"; }

std::string default_trace_name(std::string_view program, std::string_view run_id) {
    return "lockstep-" + name_part(program.substr(program.rfind('/') + 1)) + "-" + name_part(run_id) + ".db";
}

bool has_trace_header(const std::string& path) {
    constexpr size_t application_id_end = 72;
    const std::string start = read_start(path, application_id_end);
    return start.size() == application_id_end && start.ends_with("LKST");
}

std::string owner_mark(std::string_view run_id) { return "run:" + std::to_string(hash_text(run_id)) + ";"; }

std::optional<std::string> run_of_folder(const std::string& folder) {
    const std::string path = folder + "/" + claim_file_name;
    // Its maker may be between creating the file and writing the line.
    for (int attempt = 0; attempt < 50 && access(path.c_str(), R_OK) == 0; ++attempt) {
        const std::string line = read_start(path, longest_run_id + 1);
        if (line.ends_with('\n')) return line.substr(0, line.size() - 1);
        usleep(10'000);
    }
    return std::nullopt;
}

Owner owner_of(const std::string& trace, std::string_view run_id) {
    const std::string folder = folder_of(trace);
    if (const std::optional<std::string> run = run_of_folder(folder)) {
        return *run == run_id.substr(0, longest_run_id) ? Owner::this_run : Owner::other_run;
    }
    struct stat status {};
    if (stat(folder.c_str(), &status) == 0) {
        if (!S_ISDIR(status.st_mode)) return Owner::other_program;
        if (access(folder.c_str(), R_OK | X_OK) != 0) return Owner::other_run;
    }
    return owner_of_file(trace, run_id);
}

bool claim(const std::string& trace, std::string_view run_id) {
    if (const Owner owner = owner_of(trace, run_id); owner != Owner::nobody && owner != Owner::this_run) return false;
    const std::string folder = folder_of(trace);
    if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) refuse_folder(folder, errno);
    const std::string path = folder + "/" + claim_file_name;
    const File file{path, O_WRONLY | O_CREAT | O_EXCL};
    if (!file) {
        if (errno != EEXIST) refuse_folder(folder, errno);
        const Owner owner = owner_of(trace, run_id);
        return owner == Owner::this_run || owner == Owner::nobody;
    }
    const std::string line = std::string{run_id.substr(0, longest_run_id)} + "\n";
    if (!file.write(0, line.data(), line.size())) {
        const int error_number = errno;
        unlink(path.c_str());
        refuse_folder(folder, error_number);
    }
    chmod(folder.c_str(), 0700);
    return true;
}

std::string claim_or_rename(const std::string& trace, std::string_view run_id) {
    if (claim(trace, run_id)) return trace;
    const size_t name_start = trace.rfind('/') + 1;
    const size_t dot = trace.rfind('.');
    std::string renamed = trace;
    renamed.insert(dot != trace.npos && dot > name_start ? dot : trace.size(), "-" + name_part(run_id));
    if (!claim(renamed, run_id)) throw Error{trace + " and " + renamed + " both belong to other runs"};
    return renamed;
}

bool first_to_warn(const std::string& trace, int32_t rank) {
    if (File{folder_of(trace) + "/" + warned_file_name, O_WRONLY | O_CREAT | O_EXCL}) return true;
    return errno != EEXIST && rank == 0;
}

}  // namespace lockstep::spool
