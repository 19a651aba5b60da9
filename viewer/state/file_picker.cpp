#include "viewer/state/file_picker.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "viewer/state/filter.hpp"

namespace lockstep::viewer {

namespace fs = std::filesystem;

void FilePicker::start(const std::string& near, std::string name) {
    const fs::path parent = fs::path{near}.parent_path();
    enter(parent.empty() ? "." : parent);
    typed = std::move(name);
}

std::optional<std::string> FilePicker::choose(const std::string& name) {
    const char* home = std::getenv("HOME");
    const bool at_home = home != nullptr && (name == "~" || name.starts_with("~/"));
    const fs::path path = at_home ? fs::path{home + name.substr(1)} : fs::path{folder_} / name;
    std::error_code error;
    if (!fs::is_directory(path, error)) return path;
    enter(path);
    return std::nullopt;
}

std::vector<const FilePicker::Entry*> FilePicker::matches() const {
    std::vector<const Entry*> found;
    for (const Entry& entry : entries_) {
        const bool hidden = entry.name.starts_with('.') && entry.name != ".." && !typed.starts_with('.');
        if (!hidden && contains_ignoring_case(entry.name, typed)) found.push_back(&entry);
    }
    return found;
}

void FilePicker::enter(const std::string& folder) {
    std::error_code error;
    const fs::path absolute = fs::canonical(folder, error);
    folder_ = error ? folder : absolute.string();
    typed.clear();
    highlighted = -1;
    entries_.clear();
    for (fs::directory_iterator entry{folder_, error}; !error && entry != fs::directory_iterator{};
         entry.increment(error)) {
        std::error_code ignored;
        entries_.push_back({entry->path().filename(), entry->is_directory(ignored)});
    }
    error_ = error ? error.message() : "";
    std::ranges::sort(entries_, [](const Entry& one, const Entry& other) {
        return one.is_folder != other.is_folder ? one.is_folder : one.name < other.name;
    });
    if (folder_ != "/") entries_.insert(entries_.begin(), {"..", true});
}

}  // namespace lockstep::viewer
