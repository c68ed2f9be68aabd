// Temporary files, sample text, and expectations about errors.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "base/files.h"
#include "base/words.h"
#include "headway/error.h"

namespace headway::testing {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// A test with a folder of its own, which is deleted afterwards.
class FolderTest : public ::testing::Test {
 protected:
  FolderTest();
  ~FolderTest() override;

  [[nodiscard]] std::string path(const std::string& name) const {
    return (folder_ / name).string();
  }
  // Returns the path.
  std::string write(const std::string& name, std::string_view contents) const;

 private:
  fs::path folder_;
};

// Sentences from a small grammar, one to a line: something that a tiny model can learn.
std::string sample_text(size_t bytes, uint64_t seed = 0);

// The message of the InputError that `action` throws.
std::string refusal_of(const std::function<void()>& action);

}  // namespace headway::testing
