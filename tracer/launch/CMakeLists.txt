lockstep_library(launch DEPENDS lockstep_model PRIVATE fmt::fmt)
