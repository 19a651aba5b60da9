// The recorder's part in a rerun, and in the record that one needs.
#include "capture/front/launcher.hpp"
#include "capture/front/mpi_library.hpp"
#include "capture/front/process_recorder.hpp"
#include "capture/rerun/feed_client.hpp"
#include "capture/rerun/spooled_answers.hpp"
#include "interface/variables.hpp"

namespace lockstep::capture {

AnswerLog* ProcessRecorder::answer_log() noexcept { return answers_; }

Feed* ProcessRecorder::feed() noexcept { return feed_; }

void ProcessRecorder::connect_feed() {
    if (std::string folder = environment(variable::feed); !folder.empty()) feed_ = new FeedClient{std::move(folder)};
}

void ProcessRecorder::start_answers(const Membership& membership) {
    if (writer() == nullptr || settings().payload != PayloadMode::full || !configuration_.selector.selects_all_calls())
        return;
    if (answers_ == nullptr) answers_ = new SpooledAnswers{*writer(), configuration_.max_bytes};
    static bool notes_mpi = false;
    if (settings().messages && membership.library == loaded_mpi_name() && !std::exchange(notes_mpi, true))
        start_rerun_module("lockstep_note_answers_v1");
}

void ProcessRecorder::note_step(Call call, const Prepared& as, const Envelope* envelope) noexcept {
    if (answers_ != nullptr) answers_.load()->note_step();
    if (feed_ != nullptr) feed_->begin(call, as.context, envelope);
}

}  // namespace lockstep::capture
