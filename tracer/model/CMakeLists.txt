lockstep_library(model)
