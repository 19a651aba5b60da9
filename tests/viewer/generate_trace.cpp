#include <cstdio>
#include <string>

#include "store/trace_file.hpp"
#include "viewer/generated_run.hpp"

int main(int argc, char** argv) {
    if (argc != 4 && argc != 5) {
        std::fputs("usage: generate_viewer_trace TRACE RANKS COLLECTIVES [more-faults]\n", stderr);
        return 2;
    }
    lockstep::write_trace(argv[1], lockstep::generated_run(std::stoi(argv[2]), std::stoll(argv[3]), argc == 5));
}
