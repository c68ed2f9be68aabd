// What the machine leaves for a run.
#include "base/machine.h"

#include <gtest/gtest.h>

#include "helpers/files.h"

namespace headway::testing {
namespace {

using ControlGroup = FolderTest;

TEST_F(ControlGroup, LeavesItsLowerLimitLessWhatItCannotReclaim) {
  write("v2/memory.max", "max\n");
  write("v2/memory.current", "700\n");
  write("v2/memory.stat", "anon 400\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(memory_left_in(path("v2")), std::nullopt);
  write("v2/memory.max", "2000\n");
  EXPECT_EQ(memory_left_in(path("v2")), 1600);
  write("v2/memory.high", "1000\n");
  EXPECT_EQ(memory_left_in(path("v2")), 600);

  write("v1/memory.limit_in_bytes", "2000\n");
  write("v1/memory.usage_in_bytes", "700\n");
  write("v1/memory.stat", "inactive_file 1\ntotal_inactive_file 200\ntotal_active_file 0\n");
  EXPECT_EQ(memory_left_in(path("v1")), 1500);
}

}  // namespace
}  // namespace headway::testing
