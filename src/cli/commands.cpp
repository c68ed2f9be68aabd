#include "cli/commands.h"

#include "base/fail.h"
#include "cli/console.h"
#include "cli/observer.h"

namespace headway::cli {

int run_command(const Command& command) {
  const std::string& name = command.name;
  const Common& common = command.common;
  if (name.empty()) {
    print_result(command.text);
    return 0;
  }
  if (name == "train") return (command.dry_run ? run_dry : run_train)(command.train, common);
  if (name == "eval") return run_eval(command.eval, common);
  if (name == "generate") return run_generate(command.generate, common);
  if (name == "translate") return run_translate(command.translate, ModelKind::translator, common);
  if (name == "parse") return run_translate(command.translate, ModelKind::parser, common);
  if (name == "finetune") return run_finetune(command.finetune, common);
  if (name == "predict") return run_predict(command.predict, common);
  if (name == "import") return run_import(command.import, common);
  if (name == "serve") return run_serve(command.serve, common);
  if (name == "compare") return run_compare(command.race, common);
  if (name == "evolve" || name == "par") return run_search(command.search, common);
  if (name == "worker") return run_worker(command.worker, common);
  if (name == command.score.metric) return run_score(command.score, common);
  if (name == "report") return run_report(command.report, common);
  if (name == "bench") return run_bench(command.bench, common);
  if (name == "selftest") return run_selftest(command.brief, common);
  if (name == "list") return run_arch_list(common);
  if (name == "show") return run_arch_show(command.shape, common);
  if (name == "check") return run_arch_check(command.shape, common);
  fail("nothing runs the command '{}'", name);
}

std::shared_ptr<Backend> open_device(const Common& common,
                                     const std::shared_ptr<const Cluster>& cluster) {
  ConsoleObserver observer;
  return make_backend(common.device, observer, cluster);
}

}  // namespace headway::cli
