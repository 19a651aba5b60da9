#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/process.hpp"
#include "model/site.hpp"
#include "viewer/state/source.hpp"
#include "viewer/state/task.hpp"
#include "viewer/state/value_grid.hpp"

namespace lockstep::viewer {

// One rank's calls in two runs, around the first at which they differ. It holds neither run.
struct Contrast {
    struct Call {
        std::string number;  // "#38"
        std::string comm;    // its short name, if the run has several
        std::string operation;
        std::string arguments;
        std::string path;
        std::string entry_at_line;  // "VecNorm at solver.c:36", for where the path is too long
        std::string title;          // "Allreduce #38 on MPI_COMM_WORLD"
        std::optional<Site> site;
    };
    using Row = std::array<std::optional<Call>, 2>;

    std::array<std::string, 2> names;
    bool same = false;
    std::string headline;
    std::vector<std::string> differences;  // "count: 77 against 100"
    std::vector<std::string> notes;        // what could not be compared
    std::vector<std::string> lines;        // those of the calls that differ
    std::string rank;                      // "rank 2, step 7"
    std::vector<Row> rows;
    std::optional<size_t> differing_row;
    std::optional<ValueView> values;  // of that row, where both runs have them
    bool of_results = false;          // else they are the inputs

    size_t selected_row = 0;
    double top_row = 0;
    bool reveal = true;  // the selected row has yet to be brought into view
    bool shows_values = false;

    void select(int64_t row);
};

// Compares the open run with another, as `lockstep diff` does, in the background.
class RunPair {
public:
    explicit RunPair(Wake wake) : wake_{std::move(wake)} {}

    void start(std::vector<std::string> own_paths, std::string other_path, std::vector<std::string> ignored = {});
    // Starts again without the calls at the lines of the difference that is shown.
    void find_next();
    void close();

    [[nodiscard]] bool is_open() const { return contrast_ != nullptr; }
    [[nodiscard]] bool working() const { return is_open() && !task_->done(); }
    [[nodiscard]] const std::string& other_path() const { return other_path_; }
    // These two need it to be open, and its work done.
    [[nodiscard]] const std::string& error() const { return task_->error(); }
    [[nodiscard]] Contrast& contrast() const { return *contrast_; }

private:
    Wake wake_;
    std::vector<std::string> own_paths_;
    std::string other_path_;
    std::vector<std::string> ignored_;
    std::shared_ptr<Contrast> contrast_;
    std::unique_ptr<Task> task_;
};

}  // namespace lockstep::viewer
