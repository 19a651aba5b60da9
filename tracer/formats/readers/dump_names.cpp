#include <cctype>
#include <set>

#include "formats/readers/dump.hpp"
#include "formats/readers/scanner.hpp"

namespace lockstep::formats {
namespace {

using Reading = std::optional<int64_t> (*)(std::string_view path);

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// Less what a browser or a file manager adds to a copy: "rank_3 (1).json".
std::string_view original_name(std::string_view path) {
    const std::string_view name = file_name(path);
    const size_t copy_mark = name.rfind('(');
    return copy_mark != std::string_view::npos && copy_mark > name.find_first_of(digits) ? name.substr(0, copy_mark)
                                                                                         : name;
}

std::optional<int64_t> last_number(std::string_view text) {
    text = text.substr(0, text.find_last_of(digits) + 1);
    return Scanner{take_trailing(text, digits)}.number();
}

std::optional<int64_t> number_after_rank(std::string_view text) {
    std::string lower;
    for (const unsigned char letter : text) lower += static_cast<char>(std::tolower(letter));
    const size_t start = lower.rfind("rank");
    if (start == std::string::npos) return std::nullopt;
    Scanner scanner{std::string_view{lower}.substr(start + 4)};
    while (scanner.take("_") || scanner.take("-") || scanner.take("=") || scanner.take(".")) {
    }
    return scanner.number();
}

// The likeliest first. PyTorch appends the rank to a prefix, which may hold other numbers.
constexpr Reading readings[] = {
    [](std::string_view path) { return number_after_rank(file_name(path)); },
    [](std::string_view path) { return last_number(original_name(path)); },
    number_after_rank,
    [](std::string_view path) {
        const std::string_view name = file_name(path);
        return Scanner{name.substr(std::min(name.find_first_of(digits), name.size()))}.number();
    },
    [](std::string_view path) {
        path.remove_suffix(file_name(path).size());
        take_trailing(path, "/");
        const std::string_view folder = file_name(path);
        return folder.find_first_not_of(digits) == std::string_view::npos ? last_number(folder) : std::nullopt;
    },
};

}  // namespace

std::vector<int32_t> ranks_from_paths(const std::vector<std::string>& paths) {
    std::vector<int32_t> best;
    size_t most_distinct = 0;
    for (const Reading reading : readings) {
        std::vector<int32_t> ranks;
        for (const std::string& path : paths) {
            const std::optional<int64_t> rank = reading(path);
            if (rank && *rank < most_ranks) ranks.push_back(static_cast<int32_t>(*rank));
        }
        const size_t distinct = std::set(ranks.begin(), ranks.end()).size();
        if (ranks.size() < paths.size() || distinct <= most_distinct) continue;
        most_distinct = distinct;
        best = std::move(ranks);
    }
    return best;
}

}  // namespace lockstep::formats
