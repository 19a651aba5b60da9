#include "store/merge.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "spool/location.hpp"
#include "spool/reader.hpp"
#include "store/folder.hpp"
#include "store/new_trace.hpp"
#include "store/open.hpp"
#include "store/schema.hpp"
#include "store/trace_copy.hpp"

namespace lockstep {
namespace {

using namespace store;
namespace fs = std::filesystem;

// The traces and spool files behind the command's arguments.
struct Inputs {
    std::vector<std::string> traces;
    std::vector<std::string> files;
    std::set<fs::path> names;  // of the traces, also of those that are only a spool so far

    void add(const std::string& input) {
        std::error_code ignored;
        const std::string trace = trace_named_by(input);
        if (input.ends_with(spool::file_suffix) && fs::is_regular_file(input, ignored)) return files.push_back(input);
        if (!fs::is_directory(trace, ignored)) return add_trace(trace);
        const size_t before = traces.size() + files.size();
        add_spool(trace);
        std::set<std::string> inside;
        for (const fs::directory_entry& entry : fs::directory_iterator{trace}) {
            if (is_trace(entry.path())) inside.insert(trace_named_by(entry.path()));
        }
        for (const std::string& each : inside) add_trace(each);
        if (traces.size() + files.size() == before) throw Error{input + " holds no Lockstep trace or spool"};
    }

private:
    void add_trace(const std::string& trace) {
        if (!names.insert(fs::weakly_canonical(fs::absolute(trace))).second) return;
        if (fs::exists(trace) || !has_spool(trace)) traces.push_back(trace);
        if (has_spool(trace)) add_spool(spool::folder_of(trace));
    }
    void add_spool(const std::string& folder) {
        for (std::string& file : spool_files(folder)) files.push_back(std::move(file));
    }
};

// Two jobs have the same ranks, while the hosts of one job have different ones.
class RankClaims {
public:
    explicit RankClaims(bool force) : force_{force} {}

    void add(const std::string& input, const std::string& run_id, int32_t rank) {
        const auto& [first_input, first_run] = claims_.try_emplace(rank, input, run_id).first->second;
        if (first_run == run_id || force_) return;
        throw Error{first_input + " and " + input + " are of different runs, and both have rank " +
                    std::to_string(rank) + "; to keep both in one trace anyway, use --force"};
    }

private:
    bool force_;
    std::map<int32_t, std::pair<std::string, std::string>> claims_;
};

class Merger {
public:
    Merger(Database& target, bool force) : target_{target}, claims_{force} {}

    void survey(const std::string& file) {
        const auto reader = spool::Reader::open(file, true);
        if (!reader) return;
        const spool::Identity& identity = reader->identity();
        claims_.add(file, identity.run_id, identity.rank);
        spooled_.insert(identity.file.value);
    }

    void copy(const std::string& trace) {
        const std::unique_ptr<Database> source = open_trace_database(trace, OldFormat::migrate_copy);
        const Transaction reading{*source, Transaction::Kind::read};
        try {
            RunRow run = read_run(*source);
            if (!run.source.empty()) throw Error{trace + " was imported; import all the logs in one command instead"};
            std::vector<ProcessRow> processes;
            for (Rows rows = source->query(LOCKSTEP_SELECT_PROCESSES "ORDER BY id"); rows.next();) {
                ProcessRow process = read_process(rows);
                claims_.add(trace, run.run_id, process.facts.rank);
                // An unfinished process is read afresh from its spool, if that is there.
                if (process.bookmark.empty() || !spooled_.contains(process.file.value))
                    processes.push_back(std::move(process));
            }
            if (is_blank(target_)) {
                Transaction creating{target_, Transaction::Kind::write};
                create_schema(target_, run);
                creating.commit();
            }
            copy_processes(*source, std::move(processes), target_);
        } catch (const Damage& damage) {
            throw damaged(trace, damage.what());
        }
    }

private:
    Database& target_;
    RankClaims claims_;
    std::set<uint64_t> spooled_;
};

}  // namespace

MergeResult merge_traces(const std::vector<std::string>& input_paths, const std::string& output, bool force,
                         const Progress& progress) {
    Inputs inputs;
    for (const std::string& input : input_paths) inputs.add(input);
    const bool replaces_input = inputs.names.contains(fs::weakly_canonical(fs::absolute(output)));
    if (!replaces_input && !force && spool::owner_of(output, "") != spool::Owner::nobody) {
        throw Error{output + " exists; name it as an input too, or replace it with --force"};
    }
    check_not_recording(output);

    NewTrace merged{output};
    Database& database = merged.database();
    Merger merger{database, force};
    for (const std::string& file : inputs.files) merger.survey(file);
    for (size_t done = 0; done < inputs.traces.size(); ++done) {
        if (progress) progress("Merging", static_cast<double>(done) / static_cast<double>(inputs.traces.size()));
        merger.copy(inputs.traces[done]);
    }
    Symbols symbols;
    const FoldResult folded = fold_files(database, [&] { return inputs.files; }, symbols,
                                         {.job_ended = true, .any_run = true, .progress = progress});
    if (folded.processes == 0) throw Error{"no process has recorded anything in " + input_paths.front()};

    const auto total = [&](const char* sql) { return database.number(sql).value_or(0); };
    MergeResult result{folded.processes, total("SELECT count(DISTINCT host) FROM processes"),
                       total("SELECT sum(calls) FROM chunks"), folded.problems};
    merged.complete();
    // The output's own spool is in it now, or has been replaced along with it.
    if (!replaces_input || result.problems.empty()) fs::remove_all(spool::folder_of(output));
    // Only the whole job has the findings. Opening it saves them with their source lines, while the files are at hand.
    if (result.problems.empty()) static_cast<void>(TraceFile{output, TraceFile::AsFolded{}});
    return result;
}

}  // namespace lockstep
