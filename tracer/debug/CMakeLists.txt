lockstep_library(debug DEPENDS lockstep_feed lockstep_launch lockstep_store PRIVATE fmt::fmt)
