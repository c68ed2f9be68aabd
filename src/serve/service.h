// The route that a kind of model answers, and the work behind it.
#pragma once

#include <memory>

#include "model/model.h"
#include "serve/fields.h"
#include "serve/options.h"
#include "serve/queue.h"

namespace headway::serve {

// All of it outlives the service.
struct Served {
  std::string name;
  const Model& model;
  const Workspace& weights;
  const Options& options;

  // Refuses a text of more tokens than the options allow. `usual` is the limit if they set none.
  int64_t count_tokens(const std::string& field, std::string_view text, int64_t usual) const;
  void check_length(const std::string& field, int64_t tokens, int64_t usual) const;
};

class Service {
 public:
  virtual ~Service() = default;

  [[nodiscard]] virtual const char* route() const = 0;
  [[nodiscard]] virtual bool answers(const std::string& path) const { return path == route(); }
  // On the thread of a request.
  virtual Reply answer(const Json& body, const Request& request) = 0;
  // On the thread that made it. Runs the model until it is closed.
  virtual void work() = 0;
  virtual void close() = 0;
  [[nodiscard]] virtual Load load() const = 0;
};

std::unique_ptr<Service> make_completion_service(const Served& served);
std::unique_ptr<Service> make_translation_service(const Served& served);
std::unique_ptr<Service> make_prediction_service(const Served& served);

// Those of one input to a fine-tuned model.
std::vector<std::string> input_fields(const Model& model);

}  // namespace headway::serve
