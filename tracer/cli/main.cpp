// The only file that sees CLI11: it implements Arguments and dispatches to the subcommands.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>

#include "cli/command.hpp"
#include "model/text.hpp"

namespace lockstep::cli {

void Arguments::flag(const std::string& name, bool& value, const std::string& help) {
    app_.add_flag(name, value, help);
}

template <typename Value>
void Arguments::option(const std::string& name, Value& value, const std::string& placeholder, const std::string& help) {
    app_.add_option(name, value, help)->type_name(placeholder)->allow_extra_args(!name.starts_with('-'));
}
template void Arguments::option(const std::string&, std::string&, const std::string&, const std::string&);
template void Arguments::option(const std::string&, int64_t&, const std::string&, const std::string&);
template void Arguments::option(const std::string&, double&, const std::string&, const std::string&);
template void Arguments::option(const std::string&, std::optional<std::string>&, const std::string&,
                                const std::string&);
template void Arguments::option(const std::string&, std::optional<int64_t>&, const std::string&, const std::string&);
template void Arguments::option(const std::string&, std::optional<double>&, const std::string&, const std::string&);
template void Arguments::option(const std::string&, std::vector<std::string>&, const std::string&, const std::string&);

template <typename Value>
void Arguments::required(const std::string& name, Value& value, const std::string& help) {
    app_.add_option(name, value, help)->type_name("")->required();
}
template void Arguments::required(const std::string&, std::string&, const std::string&);
template void Arguments::required(const std::string&, std::vector<std::string>&, const std::string&);

void Arguments::choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
                       const std::string& help) {
    const std::string listed = "{" + CLI::detail::join(choices) + "}";
    app_.add_option(name, value, help)->option_text(listed)->check(CLI::IsMember(choices));
}

void Arguments::flag_with_value(const std::string& name, std::string& value, const std::string& bare,
                                const std::string& help) {
    app_.add_flag(name + "{" + bare + "}", value, help);
}

void Arguments::rest(const std::string& name, std::vector<std::string>& words, const std::string& help) {
    // As extras, because a positional option would read "[a,b]" as a list.
    app_.prefix_command()->footer(name + "...  " + help)->final_callback([app = &app_, &words] {
        words = app->remaining();
        if (!words.empty() && words.front() == "--") words.erase(words.begin());
    });
}

Command::Command(std::string command_name, std::string command_summary, Action (*declare_arguments)(Arguments&),
                 int status)
    : name{std::move(command_name)},
      summary{std::move(command_summary)},
      declare{declare_arguments},
      trouble_status{status} {
    all().push_back(this);
}

std::vector<const Command*>& Command::all() {
    static std::vector<const Command*> commands;
    return commands;
}

namespace {

// Leaves out CLI11's own notation: "REQUIRED", and "--repair{1}" for a flag that may have a value.
struct PlainHelp : CLI::Formatter {
    PlainHelp() { label("REQUIRED", ""); }
    std::string make_option_name(const CLI::Option* option, bool positional) const override {
        const std::string name = Formatter::make_option_name(option, positional);
        return name.ends_with('}') ? name.substr(0, name.find('{')) + "[=LIST]" : name;
    }
};

void complain(const std::string& message) { std::fprintf(stderr, "lockstep: %s\n", printable(message).c_str()); }

void print_commands(std::FILE* stream) {
    std::fputs(
        "Lockstep finds the rank, call and line at which a parallel job's collectives diverged.\n\n"
        "Usage: lockstep COMMAND [--help]\n\n",
        stream);
    for (const Command* command : Command::all()) {
        std::fprintf(stream, "  %-8s %s\n", command->name.c_str(), command->summary.c_str());
    }
    std::fputs("\nStart with: lockstep run -- mpirun -n 4 ./app\n", stream);
}

int run_command(const Command& command, int argc, char** argv) {
    CLI::App app{command.summary, "lockstep " + command.name};
    app.formatter(std::make_shared<PlainHelp>());
    try {
        Arguments arguments{app};
        const Action action = command.declare(arguments);
        app.parse(argc, argv);
        const int status = action();
        if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
        complain("cannot write to standard output");
    } catch (const CLI::CallForHelp&) {
        std::fputs(app.help().c_str(), stdout);
        return exit_clean;
    } catch (const CLI::ParseError& error) {
        complain(error.what() + ("; see lockstep " + command.name + " --help"));
    } catch (const std::bad_alloc&) {
        complain("out of memory");
    } catch (const std::exception& error) {
        complain(error.what());
    }
    return command.trouble_status;
}

int dispatch(int argc, char** argv) {
    std::ranges::sort(Command::all(), {}, &Command::name);
    if (argc < 2) {
        print_commands(stderr);
        return exit_trouble;
    }
    const std::string word = argv[1];
    if (word == "--help" || word == "-h" || word == "help") {
        print_commands(stdout);
        return exit_clean;
    }
    if (word == "--version") {
        std::puts("lockstep " LOCKSTEP_VERSION);
        return exit_clean;
    }
    for (const Command* command : Command::all()) {
        if (command->name == word) return run_command(*command, argc - 1, argv + 1);
    }
    complain("there is no command '" + word + "'; see lockstep --help");
    return exit_trouble;
}

}  // namespace
}  // namespace lockstep::cli

int main(int argc, char** argv) { return lockstep::cli::dispatch(argc, argv); }
