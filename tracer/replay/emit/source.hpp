#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "replay/emit/dialect.hpp"

namespace lockstep::replay {

// A value for each of some ranks.
template <typename Value>
using ByRank = std::map<int32_t, Value>;

// The body of a reproducer as it grows. Communicators and datatypes are declared when first asked for.
class SourceBuilder {
public:
    SourceBuilder(const Plan& plan, Dialect& dialect) : plan_{plan}, dialect_{dialect} {}

    void add(const Lines& lines) { body_.insert(body_.end(), lines.begin(), lines.end()); }
    // The lines, for these ranks only.
    void add_for(const std::vector<int32_t>& ranks, const Lines& lines);
    // Adds a statement for each rank, which only that rank runs.
    void add_for_each(const ByRank<std::string>& statements);
    // Text from a trace, as a comment that it cannot break out of.
    [[nodiscard]] std::string comment(const std::string& text) const;

    // Expressions that give each rank its value.
    [[nodiscard]] std::string choice(const ByRank<std::string>& values, const std::string& otherwise = "0") const;
    [[nodiscard]] std::string table(const std::string& name, const ByRank<Lines>& rows, const std::string& c_type);
    [[nodiscard]] std::string datatype(const DatatypePtr& type);
    [[nodiscard]] std::string communicator(uint32_t id);

    [[nodiscard]] Lines lines() const;

private:
    [[nodiscard]] Lines table_lines(const std::string& name, const ByRank<Lines>& rows, const std::string& c_type,
                                    std::string& expression) const;
    [[nodiscard]] GraphCode graph_code(const std::string& name, const PlannedComm& comm);

    const Plan& plan_;
    Dialect& dialect_;
    Lines declarations_;
    Lines body_;
    std::map<uint64_t, std::string> types_;
    std::map<uint32_t, std::string> comms_;
};

// Only letters, digits and harmless punctuation are left.
[[nodiscard]] std::string harmless(std::string_view text);

}  // namespace lockstep::replay
