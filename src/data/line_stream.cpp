#include "data/line_stream.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/fail.h"

namespace headway {

bool LineStream::has_more() const {
  pollfd request{file_.descriptor(), POLLIN, 0};
  return poll(&request, 1, 0) > 0;
}

void LineStream::read_more() {
  constexpr size_t kLongestMark = 4;
  std::string block(size_t{1} << 16U, '\0');
  const ssize_t count = ::read(file_.descriptor(), block.data(), block.size());
  if (count < 0 && errno == EINTR) return;
  if (count < 0)
    refuse("cannot read {}: {}", file_.path().string(), std::generic_category().message(errno));
  ended_ = count == 0;
  undecoded_.append(block, 0, count);
  started_ = started_ || ended_ || undecoded_.size() >= kLongestMark || undecoded_.ends_with('\n');
  if (started_) decoder_.decode(std::exchange(undecoded_, {}), pending_);
  if (!ended_) return;
  decoder_.finish(pending_);
  if (!pending_.empty() && !pending_.ends_with('\n')) pending_ += '\n';
}

std::vector<std::string> LineStream::next(size_t enough) {
  std::vector<std::string> lines;
  while (!ended_ && (lines.empty() || (lines.size() < enough && has_more()))) {
    const size_t searched = pending_.size();
    read_more();
    size_t start = 0;
    for (size_t end = pending_.find('\n', searched); end != std::string::npos;
         end = pending_.find('\n', start = end + 1)) {
      std::string& line = lines.emplace_back(pending_, start, end - start);
      if (line.ends_with('\r')) line.pop_back();
    }
    pending_.erase(0, start);
  }
  return lines;
}

}  // namespace headway
