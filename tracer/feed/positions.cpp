#include "feed/positions.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "model/error.hpp"

namespace lockstep::feed {

Positions& map_positions(const std::string& folder, int64_t process_id) {
    const std::string path = folder + "/positions-" + std::to_string(process_id);
    const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    void* const mapping = ftruncate(file, sizeof(Positions)) == 0
                              ? mmap(nullptr, sizeof(Positions), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                              : MAP_FAILED;
    const int failure = errno;
    close(file);
    if (mapping == MAP_FAILED) throw Error{"cannot use " + path + ": " + std::strerror(failure)};
    return *static_cast<Positions*>(mapping);
}

}  // namespace lockstep::feed
