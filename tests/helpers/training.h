// Tiny training runs, through the library.
#pragma once

#include "helpers/files.h"
#include "train/train.h"

namespace headway::testing {

// Keeps what a run says, and interrupts it on request.
struct Recorder final : TrainObserver {
  void note(std::string_view topic, const std::string& text) override {
    notes += std::string(topic) + ": " + text + "\n";
  }
  void stepped(const Progress& progress) override { step = progress.step; }
  void validated(const Task& /*task*/, int64_t /*step*/, const Score& score,
                 bool /*is_best*/) override {
    losses.push_back(score.loss());
  }
  bool interrupted() override { return step == interrupt_at; }

  int64_t interrupt_at = -1;
  int64_t step = 0;
  std::string notes;
  std::vector<double> losses;
};

class TrainingTest : public FolderTest {
 protected:
  // A few steps of a very small model on sample text.
  [[nodiscard]] TrainRequest tiny(const std::string& out = "model") const;
  TrainResult run(const TrainRequest& options, int64_t interrupt_at = -1);
  [[nodiscard]] Score score(const std::string& model, const std::string& text,
                            const ScoreOptions& options = {}, int64_t rows = 3,
                            int64_t context = 0) const;
  [[nodiscard]] std::string weights_of(const std::string& model) const {
    return read_file(path(model) + "/model.safetensors");
  }

  std::string text_ = write("text.txt", sample_text(20'000));
  Recorder last_;
};

}  // namespace headway::testing
