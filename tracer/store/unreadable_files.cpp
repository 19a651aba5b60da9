#include "store/unreadable_files.hpp"

#include <algorithm>
#include <charconv>

#include "store/bookmark.hpp"
#include "store/process_fold.hpp"

namespace lockstep::store {
namespace {

constexpr std::string_view gap_opening = "The spool file ";

Gap gap_for(const UnreadableFile& file, std::string_view consequence) {
    const std::string problem = file.problem.substr(file.path.rfind('/') + 1);
    return {GapKind::cut_short, std::string{gap_opening} + problem + ". " + std::string{consequence}};
}

// A file's name is RANK-KEY.calls.
std::optional<int64_t> process_of(const UnreadableFile& file, const Roster& roster) {
    const std::string_view digits = std::string_view{file.path}.substr(file.path.rfind('-') + 1);
    Key key;
    if (std::from_chars(digits.begin(), digits.end(), key.value, 16).ec != std::errc{}) return std::nullopt;
    return roster.process_with_file(key);
}

void end_record(Database& database, int64_t& revision, int64_t id, const Gap& gap) {
    ProcessRow process = read_process(database, id);
    auto mark = unpack<Bookmark>(process.bookmark);
    if (mark.problem == gap) return;
    std::erase_if(process.facts.gaps, [&](const Gap& old) { return old == mark.problem || old == spool_lost_gap(); });
    process.facts.gaps.push_back(gap);
    if (process.facts.ending.kind == EndKind::running) process.facts.ending.kind = EndKind::unknown;
    process.waits.clear();
    mark.problem = gap;
    process.bookmark = pack(mark);
    write_process(database, ++revision, process);
}

}  // namespace

void note_unreadable_files(Database& database, RunRow& run, const Roster& roster,
                           const std::vector<UnreadableFile>& files) {
    std::vector<Gap> gaps = run.gaps;
    std::erase_if(gaps, [](const Gap& gap) { return gap.text.starts_with(gap_opening); });
    const ptrdiff_t others = std::ssize(gaps);
    for (const UnreadableFile& file : files) {
        if (const std::optional<int64_t> id = process_of(file, roster); !id) {
            gaps.push_back(gap_for(file, "The calls of its process are missing."));
        } else if (roster.unfinished(*id)) {
            end_record(database, run.revision, *id, gap_for(file, "Any later calls are missing."));
        }
    }
    std::ranges::sort(gaps.begin() + others, gaps.end(), {}, &Gap::text);
    if (gaps == run.gaps) return;
    run.gaps = std::move(gaps);
    ++run.revision;
}

}  // namespace lockstep::store
