#include "capture/front/sole_reporter.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "spool/file.hpp"

namespace lockstep::capture {

// The file is empty until the report is out. It is opened for each look, or a network file system would not look again.
void report_once(const std::string& path, const std::function<void()>& report) {
    constexpr int most_polls = 1200;
    constexpr useconds_t poll_us = 50'000;
    if (spool::File{path, O_WRONLY | O_CREAT | O_EXCL} || errno != EEXIST) {
        report();
        // Unlike a write, this needs no room on the disk.
        [[maybe_unused]] const int failed = truncate(path.c_str(), 1);
        return;
    }
    for (int poll = 0; poll < most_polls && access(path.c_str(), F_OK) == 0 && spool::read_start(path, 1).empty();
         ++poll) {
        usleep(poll_us);
    }
}

}  // namespace lockstep::capture
