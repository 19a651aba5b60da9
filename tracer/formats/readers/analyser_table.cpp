#include "formats/readers/analyser_table.hpp"

#include "formats/readers/analyser_text.hpp"
#include "formats/readers/scanner.hpp"
#include "formats/readers/torch_calls.hpp"

namespace lockstep::formats {
namespace {

using Value = Document::Value;
constexpr auto npos = std::string_view::npos;

// Empty if the cell lacks the key.
std::string_view value_of(std::string_view cell, std::string_view key) {
    Scanner scanner{cell};
    return scanner.skip_past(key) ? scanner.rest() : "";
}

// Puts a column back into the form of the dump that it was printed from. With -v, a cell reads
// "all_reduce(timestamp_created=7, input_sizes=[[3]], ..., pg_name=0, ..., state=completed)". Without, it has only the
// sizes of the input and the state.
class DumpWriter {
public:
    DumpWriter(const std::vector<std::string>& cells, size_t bytes) : document_{bytes} {
        document_.root = document_.add_container(Document::Type::list);
        for (const std::string& cell : cells) add_entry(cell);
    }

    [[nodiscard]] const Document& document() const { return document_; }
    // The table does not say whether the ring buffer had dropped entries, but the first numbers do.
    [[nodiscard]] bool begins_at_the_start() const { return begins_at_the_start_; }

private:
    void put(Value entry, std::string_view key, Value value) {
        document_.append(entry, document_.add_text(key));
        document_.append(entry, value);
    }

    Value list_of(std::initializer_list<std::string_view> texts) {
        const Value list = document_.add_container(Document::Type::list);
        for (const std::string_view text : texts) document_.append(list, document_.add_text(text));
        return list;
    }

    void put_side(Value entry, std::string_view cell, const std::string& side) {
        const Value shapes = document_.add_container(Document::Type::list);
        for (const auto& shape :
             printed_shapes(value_of(cell, side + "_sizes=")).value_or(std::vector<std::vector<int64_t>>{})) {
            const Value lengths = document_.add_container(Document::Type::list);
            for (const int64_t length : shape) document_.append(lengths, document_.add_integer(length));
            document_.append(shapes, lengths);
        }
        put(entry, side + "_sizes", shapes);
        put(entry, side + "_dtypes", list_of({Scanner{value_of(cell, side + "_dtypes=['")}.word()}));
    }

    void add_entry(std::string_view cell) {
        const Value entry = document_.add_container(Document::Type::dictionary);
        document_.append(document_.root, entry);
        const std::string_view operation = Scanner{cell}.word();
        const std::string_view purpose = Scanner{value_of(cell, "pg_description=")}.word();
        // The analyser appends a hash of the members to each name.
        const std::string_view group =
            purpose == default_group_name ? default_torch_name : Scanner{value_of(cell, "pg_name=")}.word();
        const std::optional<int64_t> printed_seq = Scanner{cell}.number_after("seq_id=");
        const bool transfers = is_transfer(operation) || (operation == "coalesced" && after_transfer_);
        // The entries of a batch share the number of the one that closes it.
        if (!transfers && !in_batch_) ++counted_calls_;
        in_batch_ = operation.ends_with("_oop");
        after_transfer_ = is_transfer(operation);
        int64_t& seq = last_seq_[std::string{group}];
        if (!transfers) seq = printed_seq.value_or(counted_calls_);

        if (operation != "coalesced" && numbered_.emplace(group, transfers).second && printed_seq != 1)
            begins_at_the_start_ = false;

        std::string title = "nccl:" + std::string{operation};
        // The peers are world ranks, which are ranks in the group only if that is the default one.
        if (after_transfer_ && group == default_torch_name) {
            const bool sends = operation == "send";
            title += (sends ? " ->" : " <-") + std::string{Scanner{value_of(cell, sends ? " d=" : " s=")}.word()};
        }
        put(entry, "profiling_name", document_.add_text(title));
        put(entry, "collective_seq_id", document_.add_integer(seq));
        put(entry, "p2p_seq_id", document_.add_integer(transfers ? printed_seq.value_or(counted_calls_ + 1) : 0));
        put(entry, "pg_id", document_.add_integer(group == default_torch_name ? 0 : 1));
        put(entry, "process_group", list_of({group, purpose}));
        put(entry, "time_created_ns",
            document_.add_integer(Scanner{cell}.number_after("timestamp_created=").value_or(0)));
        put(entry, "state", document_.add_text(Scanner{value_of(cell, " state=")}.word()));
        put_side(entry, cell, "input");
        put_side(entry, cell, "output");
    }

    Document document_;
    std::map<std::string, int64_t> last_seq_;
    std::set<std::pair<std::string, bool>> numbered_;  // groups, for their collectives and for their messages
    bool begins_at_the_start_ = true;
    int64_t counted_calls_ = 0;
    bool in_batch_ = false;
    bool after_transfer_ = false;
};

}  // namespace

bool AnalyserTable::read_header(std::string_view line) {
    std::vector<Column> columns;
    Scanner scanner{line.substr(std::min(line.find("Rank "), line.size()))};
    while (scanner.take("Rank ")) {
        const size_t start = line.size() - scanner.rest().size() - (sizeof "Rank " - 1);
        const std::optional<int64_t> rank = scanner.number();
        if (!rank || *rank >= most_ranks) return false;
        columns.push_back({start, static_cast<int32_t>(*rank)});
    }
    if (columns.size() < 2 || !scanner.rest().empty()) return false;
    columns_ = std::move(columns);
    return true;
}

bool AnalyserTable::read_line(std::string_view line) {
    if (read_header(line)) return true;
    if (columns_.empty() || !contains(line, " state=")) return false;
    std::vector<std::pair<size_t, std::string_view>> cells;
    for (size_t at = 0, end = 0; (end = line.find(')', line.find(" state=", at))) != npos; at = end + 1) {
        const std::string_view before = line.substr(at, end - at);
        const size_t bracket = before.rfind('(');
        if (bracket == npos) continue;
        const size_t start = before.substr(0, bracket).find_last_of(" \t") + 1;
        cells.emplace_back(at + start, before.substr(start));
    }
    for (size_t index = 0; index < cells.size(); ++index) {
        // A row with empty cells can be read only as long as it has kept its blanks.
        const auto column = cells.size() == columns_.size()
                                ? columns_.begin() + static_cast<ptrdiff_t>(index)
                                : std::ranges::lower_bound(columns_, cells[index].first, {}, &Column::start);
        const bool fits =
            cells.size() == columns_.size() || (column != columns_.end() && column->start == cells[index].first);
        misaligned_ |= !fits;
        if (fits) cells_[column->rank].emplace_back(cells[index].second);
    }
    for (const Column& column : columns_) cells_[column.rank];
    return true;
}

LoggedRun AnalyserTable::match() const {
    Dumps dumps;
    bool verbose = false;
    for (const auto& [rank, cells] : cells_) {
        size_t bytes = 0;
        for (const std::string& cell : cells) {
            bytes += cell.size();
            verbose |= contains(cell, "seq_id=");
        }
        const DumpWriter writer{cells, bytes};
        dumps.add("rank_" + std::to_string(rank), writer.document());
        dumps.all.back().is_excerpt = misaligned_ || !writer.begins_at_the_start();
    }
    LoggedRun run = match_dumps(std::move(dumps));
    run.source = "fr_trace's table";
    if (misaligned_) {
        run.gaps.push_back({GapKind::cut_short,
                            "Some rows of fr_trace's table were wrapped or have lost their blanks, so their "
                            "ranks are unknown. Import the dumps instead."});
    }
    if (!verbose) {
        run.gaps.push_back({GapKind::untraced,
                            "Without -v, fr_trace's table names no groups and no numbers, so its calls were "
                            "not compared. Run fr_trace -j -v, or import the dumps."});
    }
    return run;
}

}  // namespace lockstep::formats
