// Shows a run's notes and progress, and tells it of Ctrl-C.
#pragma once

#include "cli/console.h"
#include "cli/signals.h"
#include "train/train.h"

namespace headway::cli {

class ConsoleObserver final : public TrainObserver {
 public:
  void note(std::string_view topic, const std::string& text) override { print_note(topic, text); }
  void started(ModelKind kind) override {
    kind_ = kind;
    defer_interrupts();
  }
  bool interrupted() override { return interrupt_requested(); }
  void stepped(const Progress& progress) override;
  void validated(int64_t step, const Score& score, bool is_best) override;

 private:
  ProgressBar bar_;
  ModelKind kind_ = ModelKind::language;
};

}  // namespace headway::cli
