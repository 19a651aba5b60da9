#include "store/source_table.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "analysis/finding_places.hpp"
#include "analysis/outcome.hpp"
#include "analysis/stack_groups.hpp"
#include "model/text.hpp"
#include "spool/clock.hpp"
#include "spool/location.hpp"
#include "store/events.hpp"
#include "store/schema.hpp"
#include "store/source_file.hpp"

namespace lockstep::store {

struct StoredLine {
    int32_t number = 0;
    std::string text;
};

struct StoredSource {
    Key checksum;
    std::vector<StoredLine> lines;
};

}  // namespace lockstep::store

namespace lockstep::spool {
LOCKSTEP_LAYOUT(store::StoredLine, x.number, x.text);
LOCKSTEP_LAYOUT(store::StoredSource, x.checksum, x.lines);
}  // namespace lockstep::spool

namespace lockstep::store {
namespace {

// Together they fit into what the size cap leaves for an empty trace.
constexpr size_t most_files = 512;
constexpr size_t most_line_bytes = 32 << 10;

constexpr size_t most_findings = 200;
constexpr size_t most_stack_groups = 20;

// A merged trace has each input's rows under that one's first process.
#define LOCKSTEP_SOURCE_ROWS "FROM events WHERE process IN (SELECT id FROM processes) AND kind = ?"

void write_file(Database& database, uint64_t key, const KeptFile& file) {
    StoredSource stored{{file.checksum}};
    for (const auto& [number, text] : file.lines) stored.lines.push_back({number, text});
    database.run("REPLACE INTO events VALUES(0, ?, -1, ?, NULL, ?)", {EventKind::source, Key{key}, Blob{pack(stored)}});
}

// Unlike the time of modification, copying and renaming cannot carry this one over.
int64_t changed_ns(const struct stat& status) { return status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec; }

// A spool that came from somebody else may name any file. It would have to guess this machine's boot id, or the minute
// in which it is unpacked.
bool is_own_job(Database& database, std::span<const SpoolHeader> spools, int64_t start_unix_ns) {
    constexpr int64_t most_clock_skew_ns = 60'000'000'000;
    std::set<uint64_t> files;
    std::set<std::string> folders;
    bool ran_here = false;
    const uint64_t own_boot = spool::boot_identity();
    for (const SpoolHeader& header : spools) {
        files.insert(header.identity.file.value);
        // A worker has found it on its host's own disk.
        ran_here |= header.is_elsewhere || header.identity.boot.value == own_boot;
        if (!header.is_elsewhere) folders.insert(std::filesystem::absolute(header.path).parent_path());
    }
    for (const std::string& folder : folders) {
        struct stat status {};
        if (stat(folder.c_str(), &status) != 0 || status.st_uid != geteuid()) return false;
        ran_here |= stat((folder + "/" + spool::claim_file_name).c_str(), &status) == 0 &&
                    std::abs(changed_ns(status) - start_unix_ns) < most_clock_skew_ns;
    }
    // A merge may have brought in other traces' frames.
    for (Rows rows = database.query("SELECT file FROM processes"); rows.next();) {
        if (!files.contains(rows.key().value)) return false;
    }
    return ran_here;
}

// A relative path was relative to some other folder than the fold's.
std::set<std::string> files_of_frames(Database& database) {
    std::set<std::string> files;
    const auto add = [&](const Site& frame) {
        if (frame.role == FrameRole::own && frame.file.starts_with('/')) files.insert(frame.file);
    };
    for (Rows rows = database.query("SELECT body FROM places"); rows.next();) {
        const auto call_site = unpack<ResolvedCallSite>(rows.bytes());
        if (call_site.site) add(*call_site.site);
        std::ranges::for_each(call_site.stack, add);
    }
    for (Rows rows = database.query("SELECT body FROM stack_frames"); rows.next();)
        std::ranges::for_each(unpack<std::vector<Site>>(rows.bytes()), add);
    return files;
}

bool is_unchanged_since(const std::string& path, int64_t unix_ns) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 && changed_ns(status) <= unix_ns;
}

std::map<uint64_t, KeptFile> new_files(Database& database, std::span<const SpoolHeader> spools) {
    const Transaction reading{database, Transaction::Kind::read};
    const KeptSource kept = read_kept_source(database);
    const int64_t start_ns = read_run(database).start_unix_ns;
    std::set<std::string> paths = files_of_frames(database);
    std::erase_if(paths, [&](const std::string& path) {
        return kept.files.contains(source_key(path)) || !is_unchanged_since(path, start_ns);
    });
    if (paths.empty() || !is_own_job(database, spools, start_ns)) return {};
    std::map<uint64_t, KeptFile> files;
    for (const std::string& path : paths) {
        if (kept.files.size() + files.size() >= most_files) break;
        const std::optional<std::string> text = read_source_file(path);
        // Asked again, since an editor may have saved it in between.
        if (text && is_program_text(path, *text) && is_unchanged_since(path, start_ns))
            files[source_key(path)].checksum = spool::checksum(*text);
    }
    return files;
}

// The most telling first: every finding's sites, then their callers, then where the ranks of a failed job stood.
std::vector<const Site*> frames_to_keep(const Excerpt& verdict) {
    const auto& [trace, analysis] = verdict;
    std::vector<const Site*> frames, callers;
    const FindingPlaces places{verdict};
    for (const Finding& finding :
         std::span{analysis.findings}.first(std::min(analysis.findings.size(), most_findings))) {
        for (const FindingPlace& place : places.of(finding)) {
            frames.push_back(place.path.site);
            callers.insert(callers.end(), place.path.callers.begin(), place.path.callers.end());
        }
    }
    frames.insert(frames.end(), callers.begin(), callers.end());
    if (bad_outcome_text(job_outcome(trace)).empty()) return frames;
    const std::vector<StackGroup> groups = group_stacks(trace, analysis, false);
    for (const StackGroup& group : std::span{groups}.first(std::min(groups.size(), most_stack_groups))) {
        std::copy_if(group.frames.rbegin(), group.frames.rend(), std::back_inserter(frames),
                     [](const Site* frame) { return frame->role == FrameRole::own; });
    }
    return frames;
}

KeptSource source_for(const Excerpt& verdict, const KeptSource& kept) {
    KeptSource wanted;
    for (const auto& [key, file] : kept.files) wanted.files[key].checksum = file.checksum;
    SourceFinder finder{kept, {}};
    size_t bytes = 0;
    for (const Site* const frame : frames_to_keep(verdict)) {
        const auto file = wanted.files.find(source_key(frame->file));
        if (file == wanted.files.end()) continue;
        const SourceLines found = finder.lines_around(*frame);
        std::map<int32_t, std::string> added;
        size_t added_bytes = 0;
        for (int32_t index = 0; index < std::ssize(found.lines); ++index) {
            if (!file->second.lines.contains(found.first + index))
                added_bytes += (added[found.first + index] = found.lines[index]).size() + sizeof(int32_t);
        }
        if (bytes + added_bytes > most_line_bytes) continue;
        bytes += added_bytes;
        file->second.lines.merge(added);
    }
    return wanted;
}

}  // namespace

KeptSource read_kept_source(Database& database) {
    KeptSource kept;
    std::set<uint64_t> disputed;
    for (Rows rows = database.query("SELECT ordinal, body " LOCKSTEP_SOURCE_ROWS, {EventKind::source}); rows.next();) {
        const uint64_t key = rows.key().value;
        const auto stored = unpack<StoredSource>(rows.bytes());
        KeptFile& file = kept.files.try_emplace(key, KeptFile{stored.checksum.value}).first->second;
        if (file.checksum != stored.checksum.value) disputed.insert(key);
        for (const StoredLine& line : stored.lines) {
            if (line.number < 1 || line.number > largest_source_bytes)
                throw Damage{"a source line has an impossible number"};
            file.lines[line.number] = printable(line.text);
        }
    }
    // The hosts of a merged trace ran different versions, and a site does not say whose it is.
    for (const uint64_t key : disputed) kept.files[key] = {};
    return kept;
}

void note_source_files(Database& database, std::span<const SpoolHeader> spools) {
    const std::map<uint64_t, KeptFile> files = new_files(database, spools);
    if (files.empty()) return;
    Transaction transaction{database, Transaction::Kind::write};
    // Another fold may have come between.
    const KeptSource kept = read_kept_source(database);
    for (const auto& [key, file] : files) {
        if (!kept.files.contains(key)) write_file(database, key, file);
    }
    transaction.commit();
}

void keep_source_lines(Database& database, const Excerpt& verdict) {
    KeptSource kept;
    {
        const Transaction reading{database, Transaction::Kind::read};
        kept = read_kept_source(database);
    }
    if (kept.files.empty()) return;
    const KeptSource wanted = source_for(verdict, kept);
    if (wanted == kept) return;
    Transaction transaction{database, Transaction::Kind::write};
    // Another program has come between, and the next reader sees to what is still missing.
    if (read_kept_source(database) != kept) return;
    remove_kept_source(database);
    for (const auto& [key, file] : wanted.files) write_file(database, key, file);
    transaction.commit();
}

int64_t remove_kept_source(Database& database) {
    int64_t lines = 0;
    for (const auto& [key, file] : read_kept_source(database).files) lines += std::ssize(file.lines);
    database.run("DELETE " LOCKSTEP_SOURCE_ROWS, {EventKind::source});
    return lines;
}

}  // namespace lockstep::store
