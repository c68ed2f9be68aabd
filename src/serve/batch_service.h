// A service whose inputs have one result each, and are worked on a batch at a time.
#pragma once

#include <algorithm>

#include "serve/service.h"

namespace headway::serve {

constexpr size_t kMostInputs = 256;       // in one request
constexpr int64_t kLongestInput = 2048;   // in tokens, unless the options say otherwise
constexpr int64_t kUsualInputBatch = 32;  // likewise

template <typename Input, typename Output>
class BatchService : public Service {
 public:
  // The reply has its results in a list under `key`.
  BatchService(const Served& served, const char* key)
      : served_(served),
        key_(key),
        queue_(served.options.queue, served.options.batch.value_or(kUsualInputBatch)) {}

  Reply answer(const Json& body, const Request& request) override {
    std::vector<Input> inputs = read_inputs(body);
    if (inputs.empty()) refuse_field("input", "is required, and may not be an empty list");
    std::vector<Output> results(inputs.size());
    typename Queue::Ticket ticket(queue_, std::move(inputs));
    for (size_t done = 0; done < results.size();) {
      for (auto& [number, result] : ticket.wait(request.is_gone)) {
        results[number] = std::move(result);
        ++done;
      }
    }
    return {to_text({{"model", served_.name}, {key_, describe(ticket.inputs(), results)}})};
  }

  void work() override {
    for (Parts parts; !(parts = queue_.take(0)).empty();) {
      while (!parts.empty()) {
        const auto others =
            std::ranges::stable_partition(parts, [&, first = parts[0]](const auto& part) {
              return go_together(first.input(), part.input());
            });
        run_parts({parts.begin(), others.begin()});
        parts.erase(parts.begin(), others.begin());
      }
    }
  }

  void close() override { queue_.close(); }
  [[nodiscard]] Load load() const override { return queue_.load(); }

 protected:
  // On the thread of a request.
  [[nodiscard]] virtual std::vector<Input> read_inputs(const Json& body) const = 0;
  [[nodiscard]] virtual Json describe(const std::vector<Input>& inputs,
                                      const std::vector<Output>& results) const = 0;

  // On the model's.
  [[nodiscard]] virtual bool go_together(const Input& /*a*/, const Input& /*b*/) const {
    return true;
  }
  // Calls `check_wanted` often, which throws once no client waits.
  virtual std::vector<Output> run(const std::vector<Input>& inputs,
                                  const std::function<void()>& check_wanted) = 0;

  const Served& served_;

 private:
  using Queue = WorkQueue<Input, Output>;
  using Parts = std::vector<typename Queue::Part>;

  void run_parts(Parts parts) {
    std::erase_if(parts, [](const auto& part) { return part.is_abandoned(); });
    if (parts.empty()) return;
    std::vector<Input> inputs;
    for (const auto& part : parts) inputs.push_back(part.input());
    try {
      std::vector<Output> results = run(inputs, [&] {
        if (std::ranges::all_of(parts, &Queue::Part::is_abandoned)) refuse_gone_client();
      });
      for (size_t i = 0; i < parts.size(); ++i) parts[i].post(std::move(results[i]));
    } catch (const std::exception&) {
      if (parts.size() == 1) return parts[0].fail();
      // Only the one at fault should fail.
      for (const auto& part : parts) run_parts({part});
    }
  }

  const char* key_;
  Queue queue_;
};

}  // namespace headway::serve
