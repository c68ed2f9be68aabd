// Turns what a run tells its observer into events for a listener.
#pragma once

#include <exception>

#include "base/machine.h"
#include "experiment/search/search.h"
#include "headway/headway.h"

namespace headway {

class Relay final : public search::SearchObserver {
 public:
  // Keeps a reference.
  explicit Relay(const Listener& listener) : listener_(listener) {}

  void note(std::string_view topic, const std::string& text) override;
  void started(ModelKind kind) override;
  void stepped(const Progress& progress) override;
  void validated(int64_t step, const Score& score, bool is_best) override;
  void advanced(const search::Search& search) override;
  bool interrupted() override { return stopped_by_ != nullptr; }

  // For work that has nothing to save.
  void progressed(const char* activity, std::optional<double> done = {});
  // Throws what the listener threw, once the run has saved its work.
  void finish() const;

 private:
  bool is_due();
  void tell(const Event& event);

  const Listener& listener_;
  Stopwatch since_progress_;
  std::optional<ModelKind> started_;
  std::exception_ptr stopped_by_;
};

}  // namespace headway
