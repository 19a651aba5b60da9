#include "capture/mpi/device_memo.hpp"

namespace lockstep::capture {

void DeviceMemo::Trust::note_answer(bool as_before, uint64_t ticks) {
    constexpr uint64_t least_equal_answers = 64;
    constexpr int64_t trusted_ns = 50'000;
    equal_answers = as_before ? equal_answers + 1 : 0;
    // To read a device's memory as the host's would crash the job.
    const bool trusted = equal_answers >= least_equal_answers && host->settings().payload == PayloadMode::none;
    holds_until = trusted ? ticks + host->ticks_in(trusted_ns) : 0;
}

bool DeviceMemo::ask_loader(uint64_t ticks) {
    const bool lacks = !host->cuda_loaded();
    no_driver_.note_answer(lacks, ticks);
    return lacks;
}

Device DeviceMemo::ask_driver(Page& page, const void* address, uint64_t ticks) {
    const uintptr_t number = to_word(address) >> page_bits;
    const Device device = host->device_of(address);
    page.trust.note_answer(page.number == number && page.device == device, ticks);
    page.number = number;
    return page.device = device;
}

}  // namespace lockstep::capture
