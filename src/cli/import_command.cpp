#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/observer.h"

namespace headway::cli {

int run_import(const ImportOptions& options, const Common& common) {
  ConsoleObserver observer;
  const auto [model, parameters] = import_model(options, open_device(common), observer);
  if (common.json) {
    print_json({{"kind", to_string(model.kind)},
                {"architecture", model.architecture.name},
                {"parameters", parameters},
                {"vocab", model.vocab()},
                {"context", model.context},
                {"labels", model.labels},
                {"out", options.out.string()}});
  } else {
    print_result(fmt::format("Imported {} parameters, with a context of {} tokens.\nTry it: {}{}\n",
                             format_count(static_cast<double>(parameters)), model.context,
                             example_use(model.kind, options.out),
                             model.kind == ModelKind::translator
                                 ? " --source-prefix 'translate English to German:'"
                                 : ""));
  }
  return 0;
}

}  // namespace headway::cli
