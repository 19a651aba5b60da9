#include "viewer/options.hpp"

#include <fmt/core.h>
#include <getopt.h>

#include <charconv>

#include "launch/command_line.hpp"
#include "model/error.hpp"
#include "model/text.hpp"
#include "viewer/remote/address.hpp"
#include "viewer/state/filter.hpp"

namespace lockstep::viewer {

const char* const usage = R"(Usage: lockstep-viewer [[HOST:]TRACE | LOGS...] [options]

  --screenshot FILE.png  Save a picture and exit
  --size WIDTHxHEIGHT    In pixels
  --scale FACTOR         Of text and controls; by default the monitor's
  --theme dark|light
  --tab NAME             aligned, timeline, hang, statistics, playback or stacks
  --finding N            Start at this finding
  --compare OTHER        Show where the run first differs from this one
  --ssh COMMAND          For HOST:TRACE, ssh and its options; by default $LOCKSTEP_SSH, or ssh
  --remote-command TEXT  What starts Lockstep in HOST's shell; by default $LOCKSTEP_REMOTE_COMMAND, or lockstep
  --timeout SECONDS      Connect again when HOST has been silent for so long; by default 30
  --wait                 Wait for the trace of a job that is about to start
  --probe                Only tell whether a window can be opened
  --describe FILE        Write what each frame shows as text, for scripts
  --frame-log FILE       Add a line for each frame: seconds since the start, CPU ms to build it, trace shown or not
)";

namespace {

template <typename Number>
Number number_of(std::string_view option, std::string_view text, int least, int most) {
    Number value{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error == std::errc{} && end == text.end() && value >= least && value <= most) return value;
    throw Error{std::string{option} + " takes a number from " + std::to_string(least) + " to " + std::to_string(most) +
                ", not '" + std::string{text} + "'"};
}

void read_size(Options& options, std::string_view text) {
    const size_t cross = text.find('x');
    if (cross == std::string_view::npos) throw Error{"--size takes WIDTHxHEIGHT, such as 1280x720"};
    options.width = number_of<int>("--size", text.substr(0, cross), 200, 16384);
    options.height = number_of<int>("--size", text.substr(cross + 1), 200, 16384);
}

// The viewer runs where the runs are, so they must all be in one place.
void split_off_host(Options& options) {
    std::vector<std::string*> words;
    words.reserve(options.paths.size() + 1);
    for (std::string& path : options.paths) words.push_back(&path);
    if (!options.compare.empty()) words.push_back(&options.compare);
    std::string first;
    for (std::string* word : words) {
        const Address address = far_address(*word).value_or(Address{.path = *word});
        if (word == words.front()) {
            first = *word;
            options.host = address.host;
            options.destination = address.destination;
        } else if (address.destination != options.destination) {
            throw Error{fmt::format("{} and {} are not on one host; write the same HOST: before both, or copy one over",
                                    shell_quoted(first), shell_quoted(*word))};
        }
        *word = address.path;
    }
    if (options.host.empty()) return;
    if (!options.frame_log.empty()) throw Error{"--frame-log is for a trace on this host"};
    // "HOST:" alone opens the start page there.
    std::erase(options.paths, "");
}

}  // namespace

View view_named(std::string_view name) {
    for (size_t index = 0; index < std::size(view_names); ++index) {
        if (name.size() == view_names[index].size() && contains_ignoring_case(view_names[index], name)) {
            return static_cast<View>(index);
        }
    }
    throw Error{"--tab takes aligned, timeline, hang, statistics, playback or stacks, not '" + std::string{name} + "'"};
}

Options parse_options(int argc, char** argv) {
    enum Key : int {
        screenshot = 256,
        size,
        scale,
        theme,
        tab,
        finding,
        compare,
        ssh,
        remote_command,
        timeout,
        wait,
        probe,
        describe,
        frame_log,
        help = 'h'
    };
    constexpr option known[] = {{"screenshot", required_argument, nullptr, screenshot},
                                {"size", required_argument, nullptr, size},
                                {"scale", required_argument, nullptr, scale},
                                {"theme", required_argument, nullptr, theme},
                                {"tab", required_argument, nullptr, tab},
                                {"finding", required_argument, nullptr, finding},
                                {"compare", required_argument, nullptr, compare},
                                {"ssh", required_argument, nullptr, ssh},
                                {"remote-command", required_argument, nullptr, remote_command},
                                {"timeout", required_argument, nullptr, timeout},
                                {"wait", no_argument, nullptr, wait},
                                {"probe", no_argument, nullptr, probe},
                                {"describe", required_argument, nullptr, describe},
                                {"frame-log", required_argument, nullptr, frame_log},
                                {"help", no_argument, nullptr, help},
                                {}};
    Options options{.ssh = inherited("LOCKSTEP_SSH", "ssh"),
                    .remote_command = inherited("LOCKSTEP_REMOTE_COMMAND", "lockstep")};
    for (int key = 0; (key = getopt_long(argc, argv, ":h", known, nullptr)) != -1;) {
        const std::string_view value = optarg != nullptr ? optarg : "";
        switch (key) {
            case screenshot: options.screenshot = value; break;
            case size: read_size(options, value); break;
            case scale: options.scale = number_of<float>("--scale", value, 1, 4); break;
            case theme:
                if (value != "dark" && value != "light") throw Error{"--theme takes dark or light"};
                options.dark = value == "dark";
                break;
            case tab: options.view = view_named(value); break;
            case finding: options.finding = number_of<int32_t>("--finding", value, 1, 1'000'000'000); break;
            case compare: options.compare = value; break;
            case ssh: options.ssh = value; break;
            case remote_command: options.remote_command = value; break;
            case timeout: options.timeout_s = number_of<int>("--timeout", value, 5, 3600); break;
            case wait: options.wait = true; break;
            case probe: options.probe = true; break;
            case describe: options.description_path = value; break;
            case frame_log: options.frame_log = value; break;
            case help: options.help = true; break;
            case ':': throw Error{std::string{argv[optind - 1]} + " needs a value"};
            default:
                throw Error{"there is no option " + std::string{argv[optind - 1]} + "; see lockstep-viewer --help"};
        }
    }
    options.paths.assign(argv + optind, argv + argc);
    options.describe = !options.description_path.empty();
    split_off_host(options);
    if (!options.compare.empty() && options.paths.empty())
        throw Error{"--compare needs two runs: TRACE --compare OTHER"};
    // Otherwise "--screenshot job.db" would overwrite a trace.
    if (!options.screenshot.empty() && !options.screenshot.ends_with(".png") && !options.screenshot.ends_with(".PNG")) {
        throw Error{"--screenshot takes a name that ends in .png, not '" + options.screenshot + "'"};
    }
    return options;
}

}  // namespace lockstep::viewer
