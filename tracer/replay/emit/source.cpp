#include "replay/emit/source.hpp"

#include <algorithm>
#include <cctype>

namespace lockstep::replay {
namespace {

using Parties = std::vector<std::pair<std::string, std::vector<int32_t>>>;

// Groups the ranks by their value. The largest group comes last.
Parties parties_of(const ByRank<std::string>& values) {
    Parties parties;
    for (const auto& [rank, value] : values) {
        auto party = std::ranges::find(parties, value, &Parties::value_type::first);
        if (party == parties.end()) party = parties.insert(party, {value, {}});
        party->second.push_back(rank);
    }
    std::ranges::stable_sort(parties, {}, [](const auto& party) { return party.second.size(); });
    return parties;
}

std::string pair_name(const Datatype& pair) {
    const Dtype value = pair.children[0]->dtype;
    if (pair.children[1]->dtype != Dtype::int32) return value == Dtype::float32 ? "2REAL" : "2DOUBLE_PRECISION";
    return value == Dtype::int32 ? "2INT" : std::string{dtype_code(value).mpi} + "_INT";
}

}  // namespace

std::string harmless(std::string_view text) {
    constexpr size_t longest = 200;
    constexpr std::string_view punctuation = " _.,:;#()[]+=<>-'";
    std::string result{text.substr(0, longest)};
    for (char& letter : result) {
        const bool is_plain = letter > 0 && std::isalnum(static_cast<unsigned char>(letter)) != 0;
        if (!is_plain && punctuation.find(letter) == std::string_view::npos) letter = '_';
    }
    return result;
}

std::string SourceBuilder::comment(const std::string& text) const { return dialect_.comment(harmless(text)); }

void SourceBuilder::add_for(const std::vector<int32_t>& ranks, const Lines& lines) {
    if (ranks.empty() || lines.empty()) return;
    std::vector<int32_t> sorted = ranks;
    std::ranges::sort(sorted);
    add(std::ssize(ranks) == plan_.ranks() ? lines : dialect_.only_if(dialect_.rank_is_among(sorted), lines));
}

void SourceBuilder::add_for_each(const ByRank<std::string>& statements) {
    for (const auto& [statement, ranks] : parties_of(statements)) add_for(ranks, {statement});
}

std::string SourceBuilder::choice(const ByRank<std::string>& values, const std::string& otherwise) const {
    const Parties parties = parties_of(values);
    if (parties.empty()) return otherwise;
    std::string expression = parties.back().first;
    for (size_t party = parties.size() - 1; party-- > 0;) {
        expression = dialect_.either(dialect_.rank_is_among(parties[party].second), parties[party].first, expression);
    }
    return expression;
}

Lines SourceBuilder::table_lines(const std::string& name, const ByRank<Lines>& rows, const std::string& c_type,
                                 std::string& expression) const {
    const Lines common = rows.empty() ? Lines{} : rows.begin()->second;
    const bool alike = std::ranges::all_of(rows, [&](const auto& row) { return row.second == common; });
    expression = alike ? name : name + "[rank]";
    if (alike) return dialect_.table(name, {common}, c_type);
    std::vector<Lines> all(plan_.ranks());
    for (const auto& [rank, row] : rows) all[rank] = row;
    return dialect_.table(name, all, c_type);
}

std::string SourceBuilder::table(const std::string& name, const ByRank<Lines>& rows, const std::string& c_type) {
    std::string expression;
    add(table_lines(name, rows, c_type, expression));
    return expression;
}

std::string SourceBuilder::datatype(const DatatypePtr& type) {
    if (!type) return dialect_.constant("DATATYPE_NULL");
    if (type->combiner == Combiner::basic) return dialect_.constant(std::string{dtype_code(type->dtype).mpi});
    if (type->combiner == Combiner::pair) return dialect_.constant(pair_name(*type));
    if (const auto known = types_.find(type->identity); known != types_.end()) return known->second;
    Lines children;
    for (const DatatypePtr& child : type->children) children.push_back(datatype(child));
    const std::string name = "type" + std::to_string(types_.size() + 1);
    const bool resize = make_datatype(*type)->bounds != type->bounds;
    for (const std::string& line : dialect_.datatype(name, *type, children, resize)) declarations_.push_back(line);
    return types_[type->identity] = name;
}

GraphCode SourceBuilder::graph_code(const std::string& name, const PlannedComm& comm) {
    const auto declare = [&](const std::string& table_name, std::vector<int32_t> Neighbors::*direction) {
        ByRank<Lines> lists;
        ByRank<std::string> sizes;
        for (int32_t member = 0; member < comm.size(); ++member) {
            Lines list = as_text(comm.neighbors[member].*direction);
            std::ranges::replace(list, std::to_string(unknown_rank), dialect_.constant("PROC_NULL"));
            sizes[comm.ranks[member]] = std::to_string(list.size());
            lists[comm.ranks[member]] = list;
        }
        NeighborsCode code{.count = choice(sizes)};
        const Lines lines = table_lines(table_name, lists, "int", code.ranks);
        declarations_.insert(declarations_.end(), lines.begin(), lines.end());
        return code;
    };
    return {declare(name + "_sources", &Neighbors::sources), declare(name + "_destinations", &Neighbors::destinations)};
}

std::string SourceBuilder::communicator(uint32_t id) {
    const PlannedComm& comm = plan_.comms[id];
    if (comm.source == Source::world) return dialect_.constant("COMM_WORLD");
    if (comm.source == Source::self) return dialect_.constant("COMM_SELF");
    if (comm.source == Source::unused) return dialect_.constant("COMM_NULL");
    if (const auto known = comms_.find(id); known != comms_.end()) return known->second;

    const std::string name = "comm" + std::to_string(comms_.size() + 1);
    ByRank<std::string> colours;
    ByRank<std::string> keys;
    for (int32_t rank = 0; rank < plan_.ranks(); ++rank) colours[rank] = dialect_.constant("UNDEFINED");
    for (int32_t member = 0; member < comm.size(); ++member) {
        colours[comm.ranks[member]] = member < comm.first_group_size ? "1" : "0";
        keys[comm.ranks[member]] = std::to_string(member);
    }
    const bool in_order =
        std::ranges::is_sorted(comm.group_of(0)) && std::ranges::is_sorted(comm.group_of(comm.size() - 1));
    declarations_.insert(declarations_.end(), {"", comment(comm.name)});
    std::optional<GraphCode> graph;
    if (comm.dims.empty() && !comm.neighbors.empty()) graph = graph_code(name, comm);
    for (const std::string& line :
         dialect_.communicator(name, comm, choice(colours), in_order ? "rank" : choice(keys), graph)) {
        declarations_.push_back(line);
    }
    return comms_[id] = name;
}

Lines SourceBuilder::lines() const {
    Lines all = declarations_;
    if (!all.empty() && !all[0].empty()) all.insert(all.begin(), "");
    all.insert(all.end(), body_.begin(), body_.end());
    return all;
}

}  // namespace lockstep::replay
