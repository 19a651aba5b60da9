#pragma once

#include <optional>
#include <string>

#include "store/database.hpp"

namespace lockstep::store {

// A database beside `path` that takes that name when it is complete, and is deleted otherwise.
class NewTrace {
public:
    explicit NewTrace(std::string path);
    ~NewTrace();
    NewTrace(const NewTrace&) = delete;
    NewTrace& operator=(const NewTrace&) = delete;

    [[nodiscard]] Database& database() { return *database_; }  // NOLINT(bugprone-unchecked-optional-access)
    void complete();

private:
    std::string path_;
    std::string temporary_path_;
    std::optional<Database> database_;
};

}  // namespace lockstep::store
