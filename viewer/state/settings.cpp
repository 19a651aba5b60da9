#include "viewer/state/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace lockstep::viewer {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_recent = 8;

struct Number {
    std::string_view key;
    float Settings::*value;
    float least;
    float most;
};
constexpr Number numbers[] = {
    {"zoom", &Settings::zoom, 0.5F, 3},
    {"window_width", &Settings::window_width, 640, 8000},
    {"window_height", &Settings::window_height, 400, 8000},
    {"findings_width", &Settings::findings_width, 100, 2000},
    {"details_share", &Settings::details_share, 0, 1},
    {"pages_share", &Settings::pages_share, 0, 1},
};

fs::path settings_path() {
    const char* config = std::getenv("XDG_CONFIG_HOME");
    if (config != nullptr && *config != '\0') return fs::path{config} / "lockstep/viewer.conf";
    const char* home = std::getenv("HOME");
    return home != nullptr ? fs::path{home} / ".config/lockstep/viewer.conf" : fs::path{};
}

}  // namespace

Settings Settings::parse(const std::string& text) {
    Settings settings;
    std::istringstream lines{text};
    for (std::string line; std::getline(lines, line);) {
        const std::string key = line.substr(0, line.find('='));
        const std::string value = line.substr(line.find('=') + 1);
        if (key == "theme") settings.dark = value != "light";
        if (key == "recent" && settings.recent.size() < most_recent) settings.recent.push_back(value);
        for (const Number& number : numbers) {
            char* end = nullptr;
            const float read = std::strtof(value.c_str(), &end);
            if (key != number.key || end == value.c_str() || !std::isfinite(read)) continue;
            settings.*number.value = std::clamp(read, number.least, number.most);
        }
    }
    return settings;
}

std::string Settings::text() const {
    std::ostringstream lines;
    lines << "theme=" << (dark ? "dark" : "light") << '\n';
    for (const Number& number : numbers) lines << number.key << '=' << this->*number.value << '\n';
    for (const std::string& each : recent) lines << "recent=" << each << '\n';
    return lines.str();
}

Settings Settings::load() {
    std::ostringstream text;
    text << std::ifstream{settings_path()}.rdbuf();
    return parse(text.str());
}

void Settings::save() const {
    const fs::path path = settings_path();
    if (path.empty()) return;
    std::error_code ignored;
    fs::create_directories(path.parent_path(), ignored);
    const fs::path draft = path.string() + "." + std::to_string(getpid());
    std::ofstream file{draft};
    file << text();
    file.close();
    if (file) fs::rename(draft, path, ignored);
    fs::remove(draft, ignored);
}

void Settings::remember(const std::string& path) {
    std::error_code error;
    const std::string absolute = fs::absolute(path, error).lexically_normal();
    if (error || absolute.find('\n') != std::string::npos) return;
    std::erase(recent, absolute);
    recent.insert(recent.begin(), absolute);
    recent.resize(std::min(recent.size(), most_recent));
}

}  // namespace lockstep::viewer
