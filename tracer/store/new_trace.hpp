#pragma once

#include <memory>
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

    [[nodiscard]] Database& database() { return *database_; }
    [[nodiscard]] const std::string& temporary_path() const { return temporary_path_; }
    void complete();

private:
    std::string path_;
    std::string temporary_path_;
    std::unique_ptr<Database> database_;
};

}  // namespace lockstep::store
