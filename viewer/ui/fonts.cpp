#include "viewer/ui/fonts.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "launch/own_files.hpp"

namespace lockstep::viewer {
namespace {

// The wheel brings its own. Distributions keep the same font files in different folders.
std::string read_font(std::initializer_list<const char*> names) {
    namespace fs = std::filesystem;
    static const std::map<std::string, std::string> installed = [] {
        const char* home = std::getenv("HOME");
        const fs::path own = fs::path{home != nullptr ? home : "/"} / ".local/share/fonts";
        std::map<std::string, std::string> files;
        for (const fs::path& folder : {fs::path{own_path("share/lockstep/fonts")}, fs::path{"/usr/share/fonts"},
                                       fs::path{"/usr/local/share/fonts"}, own}) {
            std::error_code error;
            fs::recursive_directory_iterator entry{folder, fs::directory_options::skip_permission_denied, error};
            for (; !error && entry != fs::recursive_directory_iterator{}; entry.increment(error)) {
                std::error_code ignored;
                if (entry->is_regular_file(ignored)) files.try_emplace(entry->path().filename(), entry->path());
            }
        }
        return files;
    }();
    for (const char* name : names) {
        const auto found = installed.find(name);
        std::ostringstream bytes;
        if (found != installed.end() && bytes << std::ifstream{found->second}.rdbuf()) return bytes.str();
    }
    return {};
}

}  // namespace

FontFiles installed_fonts() {
    return {read_font({"Roboto-Regular.ttf", "NotoSans-Regular.ttf", "LiberationSans-Regular.ttf", "DejaVuSans.ttf"}),
            read_font({"Roboto-Bold.ttf", "NotoSans-Bold.ttf", "LiberationSans-Bold.ttf", "DejaVuSans-Bold.ttf"}),
            read_font({"DejaVuSansMono.ttf", "LiberationMono-Regular.ttf", "NotoSansMono-Regular.ttf"})};
}

}  // namespace lockstep::viewer
