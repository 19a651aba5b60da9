#pragma once

#include <stdexcept>

namespace lockstep {

// The one error that tools throw. Its message names the file, the cause and the remedy.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

}  // namespace lockstep
