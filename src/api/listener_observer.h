// Turns what a use case tells its observer into events for the caller's listener.
#pragma once

#include <exception>

#include "app/observer.h"
#include "base/machine.h"
#include "headway/headway.h"

namespace headway {

class ListenerObserver final : public app::Observer {
 public:
  // Keeps a reference.
  explicit ListenerObserver(const Listener& listener) : listener_(listener) {}

  void note(std::string_view topic, const std::string& text) override;
  void started() override { started_ = true; }
  void stepped(const Progress& progress) override;
  void validated(const Task& task, int64_t step, const Score& score, bool is_best) override;
  void advanced(const search::Search& search) override;
  void progressed(const char* activity, std::optional<double> done) override;
  bool interrupted() override { return stopped_by_ != nullptr; }

  // Throws what the listener threw, once the run has saved its work.
  void rethrow() const;

 private:
  bool is_due();
  void tell(const Event& event);

  const Listener& listener_;
  Stopwatch since_progress_;
  bool started_ = false;
  std::exception_ptr stopped_by_;
};

}  // namespace headway
