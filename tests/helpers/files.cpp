#include "helpers/files.h"

#include <cstdlib>
#include <fstream>

#include "base/numbers.h"

namespace headway::testing {

FolderTest::FolderTest() {
  std::string name = (fs::temp_directory_path() / "headway-test-XXXXXX").string();
  if (::mkdtemp(name.data()) == nullptr) throw Error("cannot make a temporary folder");
  folder_ = name;
}

FolderTest::~FolderTest() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::string FolderTest::write(const std::string& name, std::string_view contents) const {
  fs::create_directories((folder_ / name).parent_path());
  std::ofstream(folder_ / name, std::ios::binary) << contents;
  return path(name);
}

std::string sample_text(size_t bytes, uint64_t seed) {
  static const std::vector<std::vector<std::string>> choices = {
      {"The ", "A ", "Every ", "That "},
      {"quiet ", "hungry ", "elephantine ", "naïve ", "small ", "brown "},
      {"fox ", "teacher ", "sailor ", "engine ", "river "},
      {"follows ", "paints ", "remembers ", "measures ", "finds "},
      {"the moon", "a letter", "seven bridges", "the café", "an orchard"},
      {" at dawn", " by the harbour", " without a sound", " in winter", ""},
      {".\n", "!\n", "?\n"}};
  std::string text;
  for (uint64_t count = 0; text.size() < bytes;) {
    for (const auto& words : choices) text += words[fold_in(seed, count++) % words.size()];
  }
  return text;
}

std::string refusal_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(nothing was refused)";
}

}  // namespace headway::testing
