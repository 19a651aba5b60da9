#pragma once

#include <string>
#include <string_view>

namespace lockstep::symbols {

// "solver::step" from a symbol of C++ or of a Fortran module, without parameters or a compiler's suffix such as
// ".cold".
[[nodiscard]] std::string readable_name(std::string_view symbol);
// "boost::mpi::all_reduce" from "double boost::mpi::all_reduce<double>", and "pdgemm" from Fortran's "pdgemm_".
[[nodiscard]] std::string short_name(std::string_view readable);

}  // namespace lockstep::symbols
