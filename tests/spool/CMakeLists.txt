lockstep_unit_test(spool DEPENDS lockstep_spool)
add_dependencies(spool_test lockstep_copier)
target_compile_definitions(spool_test PRIVATE COPIER="$<TARGET_FILE:lockstep_copier>")
