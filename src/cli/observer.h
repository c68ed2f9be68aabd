// Shows a command's notes and progress, and tells it of Ctrl-C.
#pragma once

#include "app/observer.h"
#include "cli/console.h"
#include "cli/signals.h"

namespace headway::cli {

class ConsoleObserver : public app::Observer {
 public:
  void note(std::string_view topic, const std::string& text) override { print_note(topic, text); }
  void started() override { defer_interrupts(); }
  bool interrupted() override { return interrupt_requested(); }
  void stepped(const Progress& progress) override;
  void validated(const Task& task, int64_t step, const Score& score, bool is_best) override;
  void advanced(const search::Search& search) override;
  void progressed(const char* activity, std::optional<double> done) override;

 private:
  ProgressBar bar_;
};

}  // namespace headway::cli
