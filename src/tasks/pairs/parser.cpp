// A parser turns a sentence into its tree, spelt as tokens (tree_sequences.h).
#include "metrics/brackets.h"
#include "tasks/list.h"
#include "tasks/pairs/pair_task.h"
#include "tasks/pairs/tree_sequences.h"

namespace headway {
namespace {

constexpr int64_t kLongestTree = 512;

Tree tree_of(const TextPair& pair) {
  Tree tree = parse_trees({"a tree", {pair.target}}).at(0);
  tree.line = pair.line;
  return tree;
}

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

  std::string read_list(const std::vector<std::string>& files, const TextFormat& format,
                        const fs::path& /*scratch_folder*/, const TakePair& take,
                        Logger& /*logger*/) const override {
    for (const Tree& tree : read_training_trees(read_lines(files.at(0), format.encoding)))
      take({sentence_of(tree), to_string(tree), tree.line});
    return files.at(0);
  }

  void fit_model(Model& model, bool is_new, std::span<const EachPair> lists,
                 std::span<const TextPair> /*sample*/) const override {
    if (!is_new) return;
    model.context = kLongestTree;
    for (const EachPair& each : lists) {
      std::vector<Tree> trees;
      each([&](const TextPair& pair) { trees.push_back(tree_of(pair)); });
      add_symbols(trees, model.symbols);
    }
  }

  [[nodiscard]] EncodePair encoder(const Model& model,
                                   std::span<const TextPair> /*sample*/) const override {
    return [&model](const TextPair& pair) { return encode_tree(model, tree_of(pair)); };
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
