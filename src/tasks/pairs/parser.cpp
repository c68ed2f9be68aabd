// A parser turns a sentence into its tree, spelt as tokens (tree_sequences.h).
#include "metrics/brackets.h"
#include "tasks/list.h"
#include "tasks/pairs/pair_task.h"
#include "tasks/pairs/tree_sequences.h"

namespace headway {
namespace {

constexpr int64_t kLongestTree = 512;

class ParserTask final : public PairTask {
 public:
  ParserTask()
      : PairTask({.kind = "parser",
                  .noun = "a parser",
                  .advice = "'headway parse', and 'headway score' on its output",
                  .example = "headway parse {}",
                  .uses = {Use::parse},
                  .form = kPairs,
                  .data_flags = "--trees FILE",
                  .usual_architecture = "transformer",
                  .quality = "F1",
                  .quality_key = "valid_f1"}) {}

  [[nodiscard]] PairList read_list(const std::vector<std::string>& files, const TextFormat& format,
                                   Logger& /*logger*/) const override {
    PairList list{files.at(0), {}, read_training_trees(read_lines(files.at(0), format.encoding))};
    for (const Tree& tree : list.trees)
      list.pairs.push_back({sentence_of(tree), to_string(tree), tree.line});
    return list;
  }

  void fit_model(Model& model, bool is_new, std::span<const PairList* const> lists) const override {
    if (!is_new) return;
    model.context = kLongestTree;
    for (const PairList* list : lists) add_symbols(list->trees, model.symbols);
  }

  [[nodiscard]] TokenPair encode(const Model& model, const PairList& list,
                                 size_t number) const override {
    return encode_tree(model, list.trees[number]);
  }
  [[nodiscard]] PairLayout layout(const Model& model) const override {
    return {model.tokenizer.end_of_document(), static_cast<TokenId>(model.tokenizer.size())};
  }
  [[nodiscard]] bool target_is_text() const override { return false; }

  [[nodiscard]] metrics::Counts count_matches(const Lines& outputs,
                                              const Lines& references) const override {
    metrics::BracketRules rules = metrics::usual_bracket_rules();
    rules.takes_tags = true;
    return metrics::total_of(tally_trees(outputs, references, rules).all);
  }
  [[nodiscard]] double quality_of(const metrics::Counts& counts) const override {
    return metrics::brackets_of(counts).f1;
  }
};

}  // namespace

const Task& parser_task() {
  static const ParserTask task;
  return task;
}

}  // namespace headway
