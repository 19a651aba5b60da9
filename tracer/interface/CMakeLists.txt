# Only headers. The public ones are copied, so that programs can be compiled against the build folder.
file(COPY include/lockstep DESTINATION "${PROJECT_BINARY_DIR}/include")
