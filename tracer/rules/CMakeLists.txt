lockstep_library(rules DEPENDS lockstep_model)
