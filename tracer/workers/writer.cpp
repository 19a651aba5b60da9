#include "workers/writer.hpp"

#include <algorithm>
#include <filesystem>
#include <unordered_map>
#include <unordered_set>

#include "spool/location.hpp"
#include "store/folder.hpp"
#include "store/lender.hpp"
#include "store/spool_folder.hpp"
#include "workers/protocol.hpp"
#include "workers/shared_portions.hpp"
#include "workers/shares.hpp"
#include "workers/unseen.hpp"

namespace lockstep::workers {
namespace {

using namespace store;

std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

class Writer final : public Helpers {
public:
    Writer(Crew& crew, const Orders& orders)
        : crew_{crew}, self_{crew.rank()}, orders_{orders}, folder_{spool::folder_of(orders.trace)} {
        report_.files.resize(crew.size());
        for (int worker = 0; worker < crew.size(); ++worker) {
            if (worker != self_) helpers_.push_back(worker);
        }
    }

    Report run() {
        find_spools();
        ask_each(listers_, Request::wait,
                 [&] { wait_for_processes(orders_.trace, orders_.wait_seconds, orders_.job_ended); });
        Symbols symbols;
        const FoldResult result = fold_spool(orders_.trace, symbols, {.job_ended = orders_.job_ended, .helpers = this});
        for (const int helper : helpers_) link(helper).send(Request::stop);
        report_.problems.insert(report_.problems.begin(), result.problems.begin(), result.problems.end());
        report_.finished = result.finished;
        report_.processes = result.processes;
        return report_;
    }

    std::vector<SpoolHeader> read_headers(std::vector<std::string> own_files) override {
        const std::vector<std::vector<std::string>> shares = share_out_files(own_files);
        for (const int helper : helpers_) {
            link(helper).send(Request::read_headers);
            link(helper).send(shares[helper]);
        }
        std::vector<SpoolHeader> headers;
        const auto read_here = [&](const std::string& name) {
            own_files_.push_back(folder_ + "/" + name);
            headers.push_back(open_spool_file(own_files_.back(), orders_.job_ended).header);
        };
        for (const std::string& name : shares[self_]) read_here(name);
        for (const int helper : helpers_) {
            const bool is_elsewhere = std::ranges::count(spools_.front(), helper) == 0;
            for (SpoolHeader& header : link(helper).receive<std::vector<SpoolHeader>>()) {
                // Another host may learn of a new file late.
                if (!header.is_read && header.problem.empty() && !is_elsewhere) {
                    read_here(name_of(header.path));
                    continue;
                }
                header.is_elsewhere = is_elsewhere;
                readers_[header.path] = helper;
                headers.push_back(std::move(header));
                ++report_.files[helper];
            }
        }
        report_.files[self_] = std::ssize(own_files_);
        return headers;
    }

    void lend(Database& database, std::span<const FoldTask> tasks) override {
        if (!lender_) report_.problems = unseen_ranks(database, tasks);
        lender_.emplace(database, tasks);
        task_workers_.clear();
        process_workers_.clear();
        std::vector<std::vector<size_t>> shares(crew_.size());
        for (const FoldTask& task : tasks) {
            const auto reader = readers_.find(task.path);
            const int worker = process_workers_[task.process] = reader == readers_.end() ? self_ : reader->second;
            shares[worker].push_back(task_workers_.size());
            task_workers_.push_back(worker);
        }
        for (const int helper : helpers_) {
            if (shares[helper].empty()) continue;
            const Link borrower{crew_, helper, &report_.traffic.loans};
            borrower.send(Request::fold);
            RowSender rows{[&](std::string piece) { borrower.send_bytes(std::move(piece)); }};
            lender_->lend(shares[helper], rows);
        }
    }

    std::vector<ProcessFoldResult> take(const FoldTables& tables, size_t task) override {
        std::vector<ProcessFoldResult> results;
        if (task_workers_[task] == self_) return results;
        const Link borrower{crew_, task_workers_[task], &report_.traffic.rows};
        RowReceiver rows{[&] { return borrower.receive_bytes(); }};
        for (std::optional<ProcessFoldResult>& result : lender_->take_back(tables, task, rows)) {
            if (result) results.push_back(std::move(*result));
            // Another fold has been at it, and the writer goes on from where that stopped.
            task_workers_[task++] = self_;
        }
        return results;
    }

    std::unique_ptr<PortionReader> reader(PortionReader& own) override {
        const auto holder = [this](const Portion& portion) {
            return lender_->helper_holds(portion.process, portion.calls) ? process_workers_.at(portion.process) : self_;
        };
        return std::make_unique<SharedPortions>(crew_, own, holder, report_);
    }

    bool remove_spools() override {
        if (is_supervised_elsewhere_) return false;
        ask_each(helpers_, Request::remove_files, [&] { remove_files(own_files_); });
        return ask_each(listers_, Request::remove_folder, [] {});
    }

private:
    [[nodiscard]] Link link(int helper) { return {crew_, helper, &report_.traffic.headers}; }

    // Returns whether all say yes.
    bool ask_each(const std::vector<int>& helpers, Request request, const std::function<void()>& meanwhile) {
        for (const int helper : helpers) link(helper).send(request);
        meanwhile();
        bool yes = true;
        for (const int helper : helpers) yes = link(helper).receive<bool>() && yes;
        return yes;
    }

    // Only one worker lists each spool, since a shared one may have a great many files.
    void find_spools() {
        const std::vector<std::string> own_files = spool_files(folder_);
        for (const int helper : helpers_) {
            link(helper).send(Request::look);
            link(helper).send(own_files.empty() ? "" : name_of(own_files.front()));
        }
        spools_ = {{self_}};
        std::unordered_map<uint64_t, size_t> by_folder;
        for (const int helper : helpers_) {
            const auto sight = link(helper).receive<Sight>();
            if (sight.folder == 0) continue;
            const size_t spool =
                sight.is_writers ? 0 : by_folder.try_emplace(sight.folder, spools_.size()).first->second;
            if (spool == spools_.size()) {
                spools_.emplace_back();
                listers_.push_back(helper);
            }
            spools_[spool].push_back(helper);
        }
    }

    // The names of the files, by worker.
    std::vector<std::vector<std::string>> share_out_files(const std::vector<std::string>& own_files) {
        for (const int lister : listers_) link(lister).send(Request::list);
        std::vector<std::vector<std::string>> shares(crew_.size());
        // Some hosts may share a folder that the writer lacks.
        std::unordered_set<std::string> listed;
        for (const std::vector<int>& readers : spools_) {
            Listing listing;
            if (readers.front() == self_) {
                std::ranges::transform(own_files, std::back_inserter(listing.names), name_of);
            } else {
                listing = link(readers.front()).receive<Listing>();
            }
            is_supervised_elsewhere_ |= listing.is_supervised;
            std::erase_if(listing.names, [&](const std::string& name) { return !listed.insert(name).second; });
            report_.spools += listing.names.empty() ? 0 : 1;
            std::vector<std::vector<std::string>> more =
                share_out(std::move(listing.names), readers, self_, crew_.size());
            for (const int worker : readers) shares[worker] = std::move(more[worker]);
        }
        return shares;
    }

    Crew& crew_;
    const int self_;
    const Orders& orders_;
    std::string folder_;
    std::vector<int> helpers_;
    Report report_;

    std::vector<std::vector<int>> spools_;  // the workers that see each; the writer's comes first
    std::vector<int> listers_;              // the first of each but that
    bool is_supervised_elsewhere_ = false;
    std::vector<std::string> own_files_;
    std::unordered_map<std::string, int> readers_;  // of the other files, by path

    std::optional<Lender> lender_;
    std::vector<int> task_workers_;
    std::unordered_map<int64_t, int> process_workers_;
};

}  // namespace

Report write(Crew& crew, const Orders& orders) { return Writer{crew, orders}.run(); }

}  // namespace lockstep::workers
