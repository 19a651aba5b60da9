# The hooks declare the little of NCCL that they need (nccl_abi.hpp), so every build has them.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lockstep_nccl OBJECT ${sources})
target_link_libraries(lockstep_nccl PRIVATE lockstep_model)
