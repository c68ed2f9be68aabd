// What earlier releases stored must open, and give what it gave then. See fixtures/README.md.
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "helpers/files.h"
#include "helpers/process.h"

namespace headway::testing {
namespace {

using Fixtures = FolderTest;

// A result may have gained keys. Numbers may differ by rounding.
void expect_same_result(const nlohmann::json& found, const nlohmann::json& recorded,
                        const std::string& command) {
  const nlohmann::json now = found.flatten();
  const nlohmann::json then = recorded.flatten();
  for (const auto& [key, value] : then.items()) {
    ASSERT_TRUE(now.contains(key)) << command << ": " << key;
    if (value.is_number_float()) {
      EXPECT_NEAR(now[key], value, 1e-3) << command << ": " << key;
    } else {
      EXPECT_EQ(now[key], value) << command << ": " << key;
    }
  }
}

TEST_F(Fixtures, OfEveryFormatVersionGiveTheirRecordedResults) {
  int checked = 0;
  for (const auto& version : fs::directory_iterator(HEADWAY_SOURCE_DIR "/tests/fixtures")) {
    if (!version.is_directory()) continue;
    const fs::path copy = path(version.path().filename());
    fs::copy(version, copy, fs::copy_options::recursive);
    const auto results = nlohmann::json::parse(read_file(copy / "expected.json"));
    for (const auto& [command, recorded] : results.items()) {
      const Outcome outcome = Process(command + " --json", copy).wait();
      ASSERT_EQ(outcome.status, 0) << command << "\n" << outcome.err;
      expect_same_result(nlohmann::json::parse(outcome.out), recorded, command);
      ++checked;
    }
  }
  EXPECT_GE(checked, 12);
}

}  // namespace
}  // namespace headway::testing
