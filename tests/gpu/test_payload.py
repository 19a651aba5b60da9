"""The tests of tests/payload for device memory, with the real kernel."""

from payload import test_devices

test_the_kernel = test_devices.test_the_kernel_agrees_with_the_host
test_a_correct_job = test_devices.test_a_correct_job_has_checksums_outside_graphs_and_no_finding
test_a_nan = test_devices.test_a_nan_that_is_still_on_its_way_into_the_buffer_is_found
test_an_overwritten_result = test_devices.test_a_result_that_is_overwritten_is_found
