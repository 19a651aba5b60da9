#pragma once

#include <string>
#include <vector>

#include "interface/mpi_abis.hpp"

// Tells, without running a job, how much of it the tracer would see.
namespace lockstep {

struct Coverage {
    std::vector<std::string> facts;
    std::vector<std::string> obstacles;  // each says what would go untraced, why, and what to do
};

// Reads the programs and scripts that the command names. It runs none of them.
[[nodiscard]] Coverage inspect_command(const std::vector<std::string>& command);

// Starts the command's Python interpreter, if it has one, reads the libraries of its mpi4py and PyTorch, and looks for
// Horovod, JAX and TensorFlow.
void inspect_python_packages(const std::vector<std::string>& command, Coverage& coverage);

// Whether this installation traces it.
[[nodiscard]] bool has_back_end(const MpiAbi& abi);

}  // namespace lockstep
