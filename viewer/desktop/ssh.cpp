#include "viewer/desktop/ssh.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "model/error.hpp"

namespace lockstep::viewer {
namespace {

using namespace std::chrono_literals;
using Outlook = Loss::Outlook;

constexpr int status_of_ssh_itself = 255;
constexpr int status_for_no_such_command = 127;
constexpr size_t longest_complaints = 8192;

std::vector<std::string> words_of(const std::string& command) {
    wordexp_t split{};
    std::vector<std::string> words;
    if (wordexp(command.c_str(), &split, WRDE_NOCMD) == 0) {
        words.assign(split.we_wordv, split.we_wordv + split.we_wordc);
        wordfree(&split);
    }
    if (words.empty())
        throw Error{"--ssh takes a program and its options, such as 'ssh -p 2222', not '" + command + "'"};
    return words;
}

// The trace's path is not in it, so no shell gets to see that.
std::vector<std::string> ssh_command(const Options& options) {
    std::vector<std::string> words = words_of(options.ssh);
    // The user's configuration may have these for interactive logins. scp switches them off too.
    words.insert(words.end(), {"-T", "-x", "-oClearAllForwardings=yes", "-oRemoteCommand=none",
                               "-oPermitLocalCommand=no", "-oForwardAgent=no"});
    // These end a login that freezes, and a shared connection that has.
    words.push_back(fmt::format("-oConnectTimeout={}", options.timeout_s));
    words.push_back(fmt::format("-oServerAliveInterval={}", options.timeout_s));
    words.insert(words.end(), {"--", options.destination, options.remote_command + " view --serve"});
    return words;
}

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
    return std::ranges::any_of(phrases, [&](std::string_view phrase) { return text.find(phrase) != text.npos; });
}

std::string last_line(std::string_view text) {
    text = text.substr(0, text.find_last_not_of(" .\r\n") + 1);
    text.remove_prefix(text.find_last_of("\r\n") + 1);
    return std::string{text};
}

Loss failure_of_ssh(const std::string& complaints) {
    // A jump host's refusal is followed by a line that blames the connection.
    for (const std::string_view phrase : {"Permission denied (", "authentication failures", "Host key verification"}) {
        const size_t found = complaints.rfind(phrase);
        if (found == std::string::npos) continue;
        return {"the login failed (" + last_line(complaints.substr(0, complaints.find('\n', found))) + ")"};
    }
    const std::string line = last_line(complaints);
    if (mentions(complaints, {"connect to host", "resolve hostname", "banner exchange", "exchange_identification",
                              "connect failed"}))
        return {line, Outlook::unreachable};
    if (mentions(line, {"timed out", "not responding", "Connection reset", "Connection closed", "Broken pipe"}))
        return {line, Outlook::broken};
    return {line.empty() ? "ssh gave up without a word" : line};
}

Loss failure_of_far_command(const Options& options, int status, const std::string& output) {
    const std::string line = last_line(output);
    if (status == status_for_no_such_command || mentions(line, {"ommand not found"})) {
        return {
            fmt::format("its shell does not find `{}` ({}). Say how to start Lockstep there, as in "
                        "--remote-command /opt/lockstep/bin/lockstep or --remote-command 'module load lockstep && "
                        "lockstep', or in LOCKSTEP_REMOTE_COMMAND",
                        options.remote_command, line)};
    }
    if (mentions(line, {"not expected: --serve"}))
        return {"its Lockstep is too old for this; install the same version on both"};
    constexpr std::string_view own = "lockstep: ";
    if (line.starts_with(own)) return {line.substr(own.size())};
    return {fmt::format("`{} view --serve` ended with status {}{}", options.remote_command, status,
                        line.empty() ? "" : " (" + line + ")")};
}

}  // namespace

Ssh::Ssh(const Options& options, const std::function<void()>& wake) : options_{options} {
    std::vector<std::string> words = ssh_command(options);
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    std::array<int, 3> ours{-1, -1, -1};
    std::array<int, 3> theirs{-1, -1, -1};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = 0;
    for (int stream = 0; stream < 3; ++stream) {
        std::array<int, 2> ends{-1, -1};
        if (pipe2(ends.data(), O_CLOEXEC) != 0) error = errno;
        theirs[stream] = ends[stream == STDIN_FILENO ? 0 : 1];
        ours[stream] = ends[stream == STDIN_FILENO ? 1 : 0];
        posix_spawn_file_actions_adddup2(&actions, theirs[stream], stream);
    }
    if (error == 0) error = posix_spawnp(&process_, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    for (const int file : theirs) close(file);
    if (error != 0) {
        for (const int file : ours) close(file);
        throw Error{fmt::format("cannot start {}: {}", words.front(), std::strerror(error))};
    }
    link_ = std::make_unique<Link>(Link::End::desk, ours[STDOUT_FILENO], ours[STDIN_FILENO],
                                   std::chrono::seconds{options.timeout_s}, [wake](bool) { wake(); });
    listener_ = std::thread{[this, file = ours[STDERR_FILENO]] { pass_on_complaints(file); }};
}

Ssh::~Ssh() {
    if (link_) end(0ms);
}

// The file may never end, since a shared connection outlives the ssh that made it.
void Ssh::pass_on_complaints(int file) {
    std::array<char, 4096> block{};
    for (pollfd waiting{file, POLLIN, 0};;) {
        const bool last_look = ended_;
        const int ready = poll(&waiting, 1, last_look ? 0 : 200);
        if (ready == 0 && last_look) break;
        if (ready <= 0) continue;
        const ssize_t size = read(file, block.data(), block.size());
        if (size <= 0) break;
        std::fwrite(block.data(), 1, size, stderr);
        complaints_.append(block.data(), size);
        complaints_.erase(0, complaints_.size() - std::min(complaints_.size(), longest_complaints));
    }
    close(file);
}

int Ssh::end(std::chrono::milliseconds grace) {
    link_.reset();
    int status = 0;
    const auto exits_within = [&](std::chrono::milliseconds time) {
        for (const auto deadline = Link::Clock::now() + time; waitpid(process_, &status, WNOHANG) == 0;) {
            if (Link::Clock::now() >= deadline) return false;
            std::this_thread::sleep_for(5ms);
        }
        return true;
    };
    const bool by_itself = exits_within(grace);
    // SIGTERM lets an ssh that is asking for a password mend the terminal.
    if (!by_itself && kill(process_, SIGTERM) == 0 && !exits_within(1s) && kill(process_, SIGKILL) == 0)
        waitpid(process_, &status, 0);
    ended_ = true;
    listener_.join();
    return by_itself && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

Loss Ssh::find_out_why() {
    const Link::Status link = link_->status();
    // Only a failure to start is told by the exit status.
    const int status = end(link.state != Link::State::closed ? 0s : link.greeted ? 1s : 10s);
    if (link.state == Link::State::refused) return {link.complaint, link.greeted ? Outlook::broken : Outlook::lasting};
    if (link.state == Link::State::silent)
        return {fmt::format("no answer for {} s", options_.timeout_s), Outlook::broken};
    if (link.greeted) return {"the connection was closed", Outlook::broken};
    if (status == status_of_ssh_itself || status < 0) return failure_of_ssh(complaints_);
    return failure_of_far_command(options_, status, last_line(complaints_).empty() ? link.preamble : complaints_);
}

}  // namespace lockstep::viewer
