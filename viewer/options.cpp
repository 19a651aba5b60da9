#include "viewer/options.hpp"

#include <getopt.h>

#include <charconv>

#include "model/error.hpp"
#include "viewer/state/filter.hpp"

namespace lockstep::viewer {

const char* const usage = R"(Usage: lockstep-viewer [TRACE | LOGS...] [options]

  --screenshot FILE.png  Save a picture and exit
  --size WIDTHxHEIGHT    In pixels
  --scale FACTOR         Of text and controls; by default the monitor's
  --theme dark|light
  --tab NAME             aligned, timeline, hang, statistics, playback or stacks
  --finding N            Start at this finding
  --compare OTHER        Show where the run first differs from this one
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

View view_named(std::string_view name) {
    for (size_t index = 0; index < std::size(view_names); ++index) {
        if (name.size() == view_names[index].size() && contains_ignoring_case(view_names[index], name)) {
            return static_cast<View>(index);
        }
    }
    throw Error{"--tab takes aligned, timeline, hang, statistics, playback or stacks, not '" + std::string{name} + "'"};
}

void read_size(Options& options, std::string_view text) {
    const size_t cross = text.find('x');
    if (cross == std::string_view::npos) throw Error{"--size takes WIDTHxHEIGHT, such as 1280x720"};
    options.width = number_of<int>("--size", text.substr(0, cross), 200, 16384);
    options.height = number_of<int>("--size", text.substr(cross + 1), 200, 16384);
}

}  // namespace

Options parse_options(int argc, char** argv) {
    enum Key : int {
        screenshot = 256,
        size,
        scale,
        theme,
        tab,
        finding,
        compare,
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
                                {"wait", no_argument, nullptr, wait},
                                {"probe", no_argument, nullptr, probe},
                                {"describe", required_argument, nullptr, describe},
                                {"frame-log", required_argument, nullptr, frame_log},
                                {"help", no_argument, nullptr, help},
                                {}};
    Options options;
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
            case wait: options.wait = true; break;
            case probe: options.probe = true; break;
            case describe: options.describe = value; break;
            case frame_log: options.frame_log = value; break;
            case help: options.help = true; break;
            case ':': throw Error{std::string{argv[optind - 1]} + " needs a value"};
            default:
                throw Error{"there is no option " + std::string{argv[optind - 1]} + "; see lockstep-viewer --help"};
        }
    }
    options.paths.assign(argv + optind, argv + argc);
    if (!options.compare.empty() && options.paths.empty())
        throw Error{"--compare needs two runs: TRACE --compare OTHER"};
    // Otherwise "--screenshot job.db" would overwrite a trace.
    if (!options.screenshot.empty() && !options.screenshot.ends_with(".png") && !options.screenshot.ends_with(".PNG")) {
        throw Error{"--screenshot takes a name that ends in .png, not '" + options.screenshot + "'"};
    }
    return options;
}

}  // namespace lockstep::viewer
