#include "tasks/labelled/benchmarks.h"

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"
#include "data/sheet.h"

namespace headway::labelled {

const std::vector<Benchmark>& benchmarks() {
  static const std::vector<std::vector<std::string>> truth = {{"false", "0", "no"},
                                                              {"true", "1", "yes"}};
  static const std::vector<Benchmark> all = {
      {"boolq", {"question", "passage"}, truth, {"accuracy"}},
      {"cb",
       {"premise", "hypothesis"},
       {{"entailment", "0"}, {"contradiction", "1"}, {"neutral", "2"}},
       {"accuracy", "macro_f1"}},
      {"copa", {"lead"}, {}, {"accuracy"}},
      {"multirc",
       {"passage", "question", "answer"},
       {{"0", "false"}, {"1", "true"}},
       {"f1", "question_exact_match"}},
      {"record", {"passage", "query"}, {}, {"token_f1", "exact_match"}},
      {"rte",
       {"premise", "hypothesis"},
       {{"entailment", "0"}, {"not_entailment", "1"}},
       {"accuracy"}},
      {"wic", {"word", "sentence1", "sentence2"}, truth, {"accuracy"}},
      {"wsc", {"text", "pronoun", "noun"}, truth, {"accuracy"}},
      {"sst2", {"sentence"}, {{"0", "negative"}, {"1", "positive"}}, {"accuracy"}},
      {"mrpc",
       {"#1 String", "#2 String"},
       {{"0", "not_equivalent"}, {"1", "equivalent"}},
       {"accuracy", "f1"}},
      {"squad", {"question", "context"}, {}, {"token_f1", "exact_match"}}};
  return all;
}

const Benchmark* find_benchmark(const std::string& name) {
  if (name.empty()) return nullptr;
  std::vector<std::string> names;
  for (const Benchmark& benchmark : benchmarks()) {
    if (benchmark.name == replace_all(key_of(replace_invalid_utf8(name)), "-", ""))
      return &benchmark;
    names.push_back(benchmark.name);
  }
  refuse("'{}' is not a task; the tasks are {}. For a file of your own, leave out --task", name,
         join(names));
}

}  // namespace headway::labelled
