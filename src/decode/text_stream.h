// Turns the bytes that a model emits into text that can be shown at once.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace headway {

// What comes out is always valid UTF-8, and ends before the first stop string. Bytes that could be
// the start of a character or of a stop string are held until that is known.
class TextStream {
 public:
  explicit TextStream(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  std::string add(std::string_view bytes);
  // What is still held, less a character that was never finished.
  std::string finish();
  [[nodiscard]] bool stopped() const { return stopped_; }

 private:
  std::vector<std::string> stops_;
  std::string unfinished_;  // the start of a character
  std::string held_;        // the start of a stop string
  bool stopped_ = false;
};

}  // namespace headway
