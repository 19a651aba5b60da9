#include "store/new_trace.hpp"

#include <unistd.h>

#include <filesystem>

#include "spool/clock.hpp"
#include "spool/file.hpp"

namespace lockstep::store {

NewTrace::NewTrace(std::string path)
    : path_{std::move(path)},
      temporary_path_{std::filesystem::path{path_}.replace_filename(".lockstep-" + std::to_string(spool::unix_ns()))} {
    std::error_code ignored;
    if (std::filesystem::exists(path_, ignored) && !std::filesystem::is_regular_file(path_, ignored)) {
        throw Error{"cannot write " + path_ + ": it is not an ordinary file"};
    }
    database_ = std::make_unique<Database>(temporary_path_, Database::Open::create, path_);
    database_->run_script("PRAGMA journal_mode = MEMORY");
}

NewTrace::~NewTrace() { unlink(temporary_path_.c_str()); }

void NewTrace::complete() {
    database_.reset();
    // SQLite would play an old file's journal back into the new one.
    unlink((path_ + "-journal").c_str());
    if (rename(temporary_path_.c_str(), path_.c_str()) != 0) {
        throw Error{"cannot write " + path_ + ": " + spool::error_text(errno)};
    }
}

}  // namespace lockstep::store
