#include "viewer/state/exporter.hpp"

#include <utility>

#include "launch/job.hpp"
#include "launch/own_files.hpp"
#include "viewer/state/far_host.hpp"

namespace lockstep::viewer {
namespace {

void run_to_its_end(std::vector<std::string> command, const Task::Control& control) {
    command.insert(command.begin(), own_file("bin/lockstep"));
    Job job{{.command = std::move(command), .capture_output = true}};
    std::optional<JobStatus> status;
    while (!status && !control.cancelled) status = job.wait_for(std::chrono::milliseconds{100});
    if (!status || status->exit_status() == 0) return;
    constexpr std::string_view prefix = "lockstep: ";
    const std::string complaints = job.standard_error();
    const size_t last = complaints.rfind(prefix);
    if (last == std::string::npos) throw Error{"it ended with status " + std::to_string(status->exit_status())};
    const std::string complaint = complaints.substr(last + prefix.size());
    throw Error{complaint.substr(0, complaint.find('\n'))};
}

}  // namespace

std::string Exporter::start(const Session& session, const std::string& path) {
    if (task_) return "Still exporting to " + path_ + ". Esc cancels that.";
    if (session.paths().size() > 1) return "Cannot export several logs. Open their folder, or import them first.";
    path_ = with_host(path);
    std::vector<std::string> command{"export", "--to", std::string{format.name}, "-o", path};
    command.insert(command.end(), format.options.begin(), format.options.end());
    command.insert(command.end(), {"--", session.paths().front()});
    task_ = std::make_unique<Task>([command](Task::Control& control) { run_to_its_end(command, control); }, wake_);
    return "Exporting to " + path_ + "…";
}

std::string Exporter::update() {
    if (!task_ || !task_->done()) return {};
    const std::unique_ptr<Task> ended = std::move(task_);
    if (ended->cancelled()) return "Cancelled the export; " + path_ + " may be incomplete.";
    return ended->error().empty() ? "Exported to " + path_ : "The export failed: " + ended->error();
}

bool Exporter::cancel() {
    if (task_) task_->cancel();
    return task_ != nullptr;
}

}  // namespace lockstep::viewer
