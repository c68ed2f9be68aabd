#include "cli/commands.h"

#include "base/fail.h"
#include "cli/observer.h"
#include "cli/ranks.h"

namespace headway::cli {

int run_command(const Command& command) {
  const std::string& name = command.name;
  const GeneralFlags& general = command.general;
  if (name.empty()) {
    print_result(command.text);
    return 0;
  }
  if (command.dry_run) return run_dry(command.train, general);
  if (name == "train" || name == "finetune") return run_train(command.train, general);
  if (name == "eval") return run_eval(command.eval, general);
  if (name == "generate") return run_generate(command.generate, general);
  if (name == "chat") return run_chat(command.generate, general);
  if (name == "translate") return run_translate(command.translate, Use::translate, general);
  if (name == "parse") return run_translate(command.translate, Use::parse, general);
  if (name == "predict") return run_predict(command.predict, general);
  if (name == "import") return run_import(command.import, general);
  if (name == "export") return run_export(command.exported, general);
  if (name == "serve") return run_serve(command.serve, general);
  if (name == "compare") return run_compare(command);
  if (name == "evolve" || name == "par") return run_search(command);
  if (name == "worker") return run_worker(command.worker, general);
  if (name == command.score.metric) return run_score(command.score, general);
  if (name == "report") return run_report(command.report, general);
  if (name == "bench") return run_bench(command.bench, general);
  if (name == "selftest") return run_selftest(command.brief, general);
  if (name == "list") return run_arch_list(general);
  if (name == "show") return run_arch_show(command.shape, general);
  if (name == "check") return run_arch_check(command.shape, general);
  fail("nothing runs the command '{}'", name);
}

std::shared_ptr<Backend> open_device(const GeneralFlags& general) {
  ConsoleObserver observer;
  return make_backend(general.device, observer);
}

app::DeviceOptions on_all_ranks(app::DeviceOptions device) {
  device.cluster = ranks();
  device.pins = true;
  return device;
}

}  // namespace headway::cli
