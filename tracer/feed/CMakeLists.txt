lockstep_library(feed DEPENDS lockstep_spool)
