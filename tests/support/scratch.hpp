#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>

#include "model/error.hpp"

namespace lockstep::testing {

// A folder that goes when the test ends.
class Scratch {
public:
    Scratch() : path_{std::filesystem::temp_directory_path() / "lockstep-test-XXXXXX"} {
        if (mkdtemp(path_.data()) == nullptr) throw Error{"cannot make " + path_};
    }
    ~Scratch() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    [[nodiscard]] std::string operator/(const std::string& name) const { return path_ + "/" + name; }

private:
    std::string path_;
};

// A forked process, which is killed if it is still there at the end.
class Child {
public:
    explicit Child(const std::function<int()>& work) : pid_{fork()} {
        if (pid_ < 0) throw Error{"cannot fork"};
        if (pid_ > 0) return;
        try {
            _exit(work());
        } catch (const std::exception& error) {
            std::fprintf(stderr, "%s\n", error.what());
            _exit(99);
        }
    }
    ~Child() { kill(); }
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;

    // The exit status, or minus the signal.
    int wait() {
        int status = 0;
        if (pid_ > 0 && waitpid(pid_, &status, 0) > 0)
            result_ = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
        pid_ = 0;
        return result_;
    }
    int kill() {
        if (pid_ > 0) ::kill(pid_, SIGKILL);
        return wait();
    }

private:
    pid_t pid_;
    int result_ = 0;
};

// Polls, for up to a minute.
inline bool eventually(const std::function<bool()>& condition) {
    for (int attempt = 0; attempt < 60'000; ++attempt, usleep(1000)) {
        if (condition()) return true;
    }
    return false;
}

// The message of the Error that `work` throws; empty if it throws none.
inline std::string error_of(const std::function<void()>& work) {
    try {
        work();
    } catch (const Error& error) {
        return error.what();
    }
    return "";
}

// How many seeds a randomised test tries: LOCKSTEP_SEEDS, or else a quick share.
inline int seed_count(int quick) {
    const char* wanted = std::getenv("LOCKSTEP_SEEDS");
    return wanted != nullptr ? std::atoi(wanted) : quick;
}

}  // namespace lockstep::testing

#define EXPECT_CONTAINS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)
