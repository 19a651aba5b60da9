#include "launch/suppression_files.hpp"

#include <unistd.h>

#include <sstream>

#include "interface/variables.hpp"
#include "launch/command_line.hpp"
#include "launch/own_files.hpp"

namespace lockstep {

std::string users_suppression_file() {
    const std::string config = inherited("XDG_CONFIG_HOME");
    return (config.empty() ? inherited("HOME") + "/.config" : config) + "/lockstep/suppress";
}

std::vector<std::string> standing_suppression_files() {
    const std::string installed = own_path("etc/lockstep/suppress");
    std::vector<std::string> files{installed == "/usr/etc/lockstep/suppress" ? "/etc/lockstep/suppress" : installed,
                                   users_suppression_file()};
    std::erase_if(files, [](const std::string& file) { return access(file.c_str(), F_OK) != 0; });
    std::istringstream named{inherited(variable::suppress)};
    for (std::string file; std::getline(named, file, ':');) {
        if (!file.empty()) files.push_back(file);
    }
    return files;
}

}  // namespace lockstep
