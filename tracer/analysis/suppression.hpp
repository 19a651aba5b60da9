#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/checker/checked_run.hpp"

namespace lockstep {

// The findings that the user does not want to see. They are hidden when a verdict is shown, and never in the trace.
class Suppressions {
public:
    Suppressions() = default;
    // Throws Error, which names the file and the line.
    explicit Suppressions(const std::vector<std::string>& files);

    // Adds the rules in a file's text. Throws Error as above.
    void add(std::string_view text, const std::string& file_name);

    // Moves what the rules name, with its consequences, to Analysis::suppressed. Findings keep their ids.
    [[nodiscard]] Analysis applied_to(const Trace& trace, Analysis analysis) const;
    [[nodiscard]] CheckedRun applied_to(const CheckedRun& run) const;

private:
    enum class Field : uint8_t { function, file, library };
    struct Condition {
        Field field = Field::function;
        std::string pattern;

        [[nodiscard]] bool holds_for(const Site& frame) const;
    };
    struct Rule {
        std::optional<Kind> kind;  // none for any
        std::vector<Condition> conditions;
    };

    [[nodiscard]] static std::optional<Rule> parse(std::string_view line);
    [[nodiscard]] bool names(const Trace& trace, const Finding& finding) const;

    std::vector<Rule> rules_;
};

}  // namespace lockstep
