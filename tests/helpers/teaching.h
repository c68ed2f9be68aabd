// A tiny language model, and chats for it to learn.
#pragma once

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "helpers/process.h"
#include "helpers/training.h"

namespace headway::testing {

class TeachingTest : public TrainingTest {
 protected:
  // Wide enough for an adapter.
  void make_base(const std::string& architecture, const std::vector<std::string>& more = {},
                 const std::string& out = "base") {
    TrainRequest request = tiny(out);
    request.architecture = architecture;
    request.set = {"width=32", "heads=2", "depth=2"};
    request.set.insert(request.set.end(), more.begin(), more.end());
    request.settings.context = 160;
    request.settings.batch = 1;
    request.settings.steps = 5;
    run(request);
  }

  // Each of some notes is asked about twice.
  std::string write_chats(const std::string& name = "chats.jsonl", int count = 40) {
    std::string lines;
    for (int i = 0; i < count; ++i) {
      const std::string asked =
          fmt::format("{} is the number of this note.{} {}", i / 2, std::string(i / 2 % 7, '.'),
                      i % 2 == 0 ? "Up?" : "Down?");
      lines +=
          nlohmann::json({{"prompt", asked}, {"completion", i % 2 == 0 ? "Yes" : "Yes!"}}).dump() +
          "\n";
    }
    return write(name, lines);
  }

  TrainRequest teaching(const std::string& out, int64_t rank, int64_t steps = 12) {
    return {.data = {.files = {write_chats()}},
            .out = path(out),
            .from = path("base"),
            .settings = {.steps = steps, .lr = 0.01, .lora = rank}};
  }

  Outcome attempt(const std::string& script) { return Process(script, path("")).wait(); }

  nlohmann::json result_of(const std::string& script) {
    const Outcome outcome = attempt(script + " --json");
    EXPECT_EQ(outcome.status, 0) << script << "\n" << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }

  double loss_of(const std::string& model, const std::string& file = "chats.jsonl") {
    return result_of(fmt::format("headway eval {} {}", model, file)).at("loss");
  }
};

}  // namespace headway::testing
