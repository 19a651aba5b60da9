#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "formats/otf2/timeline.hpp"
#include "model/error.hpp"

namespace lockstep::otf2 {

SpanFile::SpanFile(const std::string& folder, size_t processes) : folder_{folder}, extents_(processes) {
    std::string path = folder + "/.lockstep-XXXXXX";
    const int descriptor = mkstemp(path.data());
    if (descriptor < 0) fail();
    unlink(path.c_str());
    file_.reset(fdopen(descriptor, "w+"));
    if (!file_) fail();
}

void SpanFile::fail() const { throw Error{"cannot write in " + folder_ + ": " + std::strerror(errno)}; }

void SpanFile::append(ProcessId process, const std::vector<Span>& spans) {
    if (spans.empty()) return;
    if (std::fwrite(spans.data(), sizeof(Span), spans.size(), file_.get()) != spans.size()) fail();
    extents_[process].emplace_back(end_, spans.size());
    end_ += static_cast<off_t>(spans.size() * sizeof(Span));
}

std::vector<Span> SpanFile::read(ProcessId process) const {
    std::vector<Span> spans;
    for (const auto& [start, count] : extents_[process]) {
        spans.resize(spans.size() + count);
        if (fseeko(file_.get(), start, SEEK_SET) != 0 ||
            std::fread(&spans[spans.size() - count], sizeof(Span), count, file_.get()) != count) {
            fail();
        }
    }
    std::ranges::stable_sort(spans, {}, [](const Span& span) { return std::pair{span.thread, span.begin_ns}; });
    return spans;
}

}  // namespace lockstep::otf2
