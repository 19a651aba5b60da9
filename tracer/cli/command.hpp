#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace lockstep::cli {

inline constexpr int exit_clean = 0;
inline constexpr int exit_errors_found = 1;
inline constexpr int exit_trouble = 2;

// Declares a subcommand's arguments. It keeps CLI11, which is slow to compile, out of the subcommands' files.
// A name is "-o,--output" for an option and "TRACE" for a positional argument. Values land in the given variables.
class Arguments {
public:
    explicit Arguments(CLI::App& app) : app_{app} {}

    void flag(const std::string& name, bool& value, const std::string& help);
    // Value is std::string, int64_t, double, a std::optional of those, or std::vector<std::string>.
    template <typename Value>
    void option(const std::string& name, Value& value, const std::string& placeholder, const std::string& help);
    template <typename Value>
    void required(const std::string& name, Value& value, const std::string& help);
    void choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
                const std::string& help);
    // "--name" alone stores `bare`; "--name=TEXT" stores the text.
    void flag_with_value(const std::string& name, std::string& value, const std::string& bare, const std::string& help);
    // Everything from "--" or the first positional word on.
    void rest(const std::string& name, std::vector<std::string>& words, const std::string& help);

private:
    CLI::App& app_;
};

// Runs the subcommand once its arguments are parsed, and returns the exit status.
using Action = std::function<int()>;

// A subcommand's file registers it by defining one of these.
struct Command {
    Command(std::string name, std::string summary, Action (*declare)(Arguments&), int trouble_status = exit_trouble);

    std::string name;
    std::string summary;
    Action (*declare)(Arguments&);
    int trouble_status;  // for bad usage and for an Error

    [[nodiscard]] static std::vector<const Command*>& all();
};

}  // namespace lockstep::cli
