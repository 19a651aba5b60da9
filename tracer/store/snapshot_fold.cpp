#include "store/snapshot_fold.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <memory>
#include <set>

#include "model/hash.hpp"
#include "store/chunk.hpp"
#include "store/snapshots.hpp"

namespace lockstep::store {
namespace {

std::string demangled(const std::string& type) {
    const std::unique_ptr<char, void (*)(void*)> name{abi::__cxa_demangle(type.c_str(), nullptr, nullptr, nullptr),
                                                      std::free};
    return name ? name.get() : type;
}

// The outermost of MPI's functions below the user's line. MPICH does not always say which one failed.
std::string mpi_function_in(const std::vector<Site>& frames) {
    std::string found;
    for (const Site& frame : frames) {
        const std::string_view function = std::string_view{frame.function}.substr(frame.function.starts_with('P'));
        if (function.starts_with("MPI_") || function.starts_with("MPIX_")) found = function;
        if (frame.role == FrameRole::own && !found.empty()) break;
    }
    return found;
}

int64_t bounded_time(int64_t time_ns) { return std::clamp<int64_t>(time_ns, 0, longest_time_ns / 2); }

class SnapshotFold {
public:
    SnapshotFold(Database& database, Symbols& symbols, spool::PathRules rules)
        : database_{database}, symbols_{symbols}, rules_{std::move(rules)} {
        rules_.cut = false;
    }

    void write(int64_t process, const spool::SnapshotArea::Content& content) {
        Snapshot snapshot;
        if (content.failure) snapshot.failure = failure_of(*content.failure);
        if (content.samples) {
            snapshot.time_ns = bounded_time(content.samples->time_ns);
            for (const spool::SampledThread& thread : content.samples->threads) {
                if (thread.thread != 0 && !modules_of_main_)
                    note_modules_of_main(snapshot.threads.empty() ? no_id : snapshot.threads.front().stack);
                snapshot.threads.push_back(stack_of(thread));
            }
        }
        write_snapshot(database_, process, snapshot, [&](StackId stack) { return keys_[stack]; });
    }

private:
    // Where a stack has none of the user's code, the nearest library's frames stand for it. In a thread beside the main
    // one they must not, or each idle pool would look like the program. Only the user's lines have no module.
    std::vector<Site> resolve(const spool::RawStack& raw) {
        std::vector<Site> frames = symbols_.resolve(raw, rules_).stack;
        // Below Python's frames, the C library was called by the interpreter and not by the user's line.
        const bool has_script =
            std::ranges::any_of(raw, [](const spool::Frame& frame) { return !frame.site.file.empty(); });
        for (Site& frame : frames) {
            if (has_script && frame.module.find("libc.so") != std::string::npos) frame.role = FrameRole::inner;
        }
        const auto is_users = [&](const Site& frame) {
            return frame.role == FrameRole::own && (frame.module.empty() || modules_of_main_->contains(frame.module));
        };
        if (!modules_of_main_ || std::ranges::any_of(frames, is_users)) return frames;
        for (Site& frame : frames) frame.role = FrameRole::inner;
        return frames;
    }

    void note_modules_of_main(StackId stack) {
        std::set<std::string>& modules = modules_of_main_.emplace();
        if (stack == no_id) return;
        for (const Site& frame : read_stack(database_, keys_[stack])) {
            if (frame.role == FrameRole::own) modules.insert(frame.module);
        }
    }

    // Most ranks have the same stacks, which are then resolved once.
    StackId store(const spool::RawStack& raw) {
        if (raw.empty()) return no_id;
        Key key{hash_of(spool::checksum(spool::encode(raw)), spool::checksum(spool::encode(rules_.own)),
                        modules_of_main_.has_value())};
        for (const std::string& module : modules_of_main_.value_or(std::set<std::string>{}))
            key.value = hash_of(key.value, hash_text(module));
        if (!has_stack(database_, key)) write_stack(database_, key, resolve(raw));
        keys_.push_back(key);
        return static_cast<StackId>(keys_.size() - 1);
    }

    std::vector<Site> own_frames(const spool::RawStack& raw) {
        std::vector<Site> frames = resolve(raw);
        std::erase_if(frames, [](const Site& frame) { return frame.role != FrameRole::own; });
        return frames;
    }

    ThreadStack stack_of(const spool::SampledThread& sampled) {
        ThreadStack thread{sampled.thread, sampled.name, sampled.activity};
        if (sampled.sightings.empty()) return thread;
        const spool::Sighting& last = sampled.sightings.front();
        thread.stack = store(last.stack);
        thread.ran = last.ran;
        int64_t samples = last.samples;
        const std::vector<Site> own = sampled.sightings.size() > 1 ? own_frames(last.stack) : std::vector<Site>{};
        for (const spool::Sighting& earlier : std::span{sampled.sightings}.subspan(1)) {
            if (own_frames(earlier.stack) != own) break;
            samples += earlier.samples;
            thread.ran = true;
        }
        thread.samples = static_cast<int32_t>(std::clamp<int64_t>(samples, 1, std::numeric_limits<int32_t>::max()));
        return thread;
    }

    Failure failure_of(const spool::RawFailure& raw) {
        Failure failure = raw.facts;
        failure.time_ns = bounded_time(failure.time_ns);
        failure.stack = store(raw.stack);
        if (raw.mangled) failure.what = demangled(failure.what);
        if (failure.cause == Failure::Cause::mpi_error && failure.what.empty())
            failure.what = mpi_function_in(resolve(raw.stack));
        return failure;
    }

    Database& database_;
    Symbols& symbols_;
    spool::PathRules rules_;
    std::vector<Key> keys_;                                 // by the ids in the snapshot
    std::optional<std::set<std::string>> modules_of_main_;  // once the threads beside it have begun
};

}  // namespace

void fold_snapshot(Database& database, Symbols& symbols, spool::PathRules rules, int64_t process,
                   const spool::SnapshotArea::Content& content) {
    SnapshotFold{database, symbols, std::move(rules)}.write(process, content);
}

}  // namespace lockstep::store
