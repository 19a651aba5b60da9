#include "store/kept_source.hpp"

#include <algorithm>
#include <filesystem>

#include "model/hash.hpp"
#include "spool/codec.hpp"
#include "store/source_file.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using Origin = SourceLines::Origin;

// For /a/b/c.py: that, and then a/b/c.py, b/c.py and c.py in each folder.
std::vector<std::string> candidates_for(const std::string& path, const std::vector<std::string>& folders) {
    std::vector<std::string> candidates{path};
    for (size_t start = path.find_first_not_of('/'); start != std::string::npos;
         start = path.find_first_not_of('/', path.find('/', start))) {
        for (const std::string& folder : folders) candidates.push_back(fs::path{folder} / path.substr(start));
    }
    return candidates;
}

SourceLines from_file(const SourceLines& file, int64_t line, int64_t radius) {
    if (line < 1 || line > std::ssize(file.lines)) return {};
    const int64_t first = std::max<int64_t>(1, line - radius);
    const int64_t last = std::min(std::ssize(file.lines), line + radius);
    return {file.origin, static_cast<int32_t>(first), {file.lines.begin() + first - 1, file.lines.begin() + last}};
}

SourceLines from_trace(const KeptFile& file, int32_t line, int32_t radius) {
    if (!file.lines.contains(line)) return {};
    SourceLines found{Origin::trace, line};
    while (line - found.first < radius && file.lines.contains(found.first - 1)) --found.first;
    for (auto next = file.lines.find(found.first);
         next != file.lines.end() && next->first == found.first + std::ssize(found.lines) &&
         next->first - line <= radius;
         ++next) {
        found.lines.push_back(next->second);
    }
    return found;
}

}  // namespace

uint64_t source_key(const std::string& path) { return hash_text(path); }

bool SourceFinder::is_within_folders(const std::string& path) const {
    std::error_code error;
    const fs::path file = fs::canonical(path, error);
    return !error && std::ranges::any_of(search_.folders, [&](const std::string& named) {
        const fs::path folder = fs::canonical(named, error);
        return !error && std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
    });
}

const SourceLines& SourceFinder::file_named(const std::string& path) {
    const auto [entry, is_new] = files_.try_emplace(path);
    SourceLines& file = entry->second;
    if (!is_new) return file;
    const auto kept = kept_.files.find(source_key(path));
    const bool is_known = kept != kept_.files.end();
    for (const std::string& candidate : candidates_for(path, search_.folders)) {
        const bool may_stand_in = file.origin == Origin::none && (search_.any_file || is_within_folders(candidate));
        const std::optional<std::string> text =
            is_known || may_stand_in ? store::read_source_file(candidate) : std::nullopt;
        if (!text) continue;
        if (is_known && spool::checksum(*text) == kept->second.checksum)
            return file = {Origin::same_file, 1, store::split_source(*text)};
        if (may_stand_in && (search_.any_file || store::is_program_text(candidate, *text)))
            file = {is_known ? Origin::changed_file : Origin::unknown_file, 1, store::split_source(*text)};
    }
    return file;
}

SourceLines SourceFinder::lines_around(const Site& site, int32_t radius) {
    if (site.file.empty()) return {};
    const SourceLines& file = file_named(site.file);
    if (const auto kept = kept_.files.find(source_key(site.file));
        kept != kept_.files.end() && file.origin != Origin::same_file) {
        if (SourceLines found = from_trace(kept->second, site.line, radius); !found.lines.empty()) return found;
    }
    return from_file(file, site.line, radius);
}

}  // namespace lockstep
