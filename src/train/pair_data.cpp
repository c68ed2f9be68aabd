#include "train/pair_data.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/unicode.h"
#include "base/words.h"
#include "tasks/translator.h"
#include "tasks/tree_sequences.h"

namespace headway {
namespace {

constexpr size_t kMostHeldOutPairs = 1000;

void note_dropped(const std::string& file, const Dropped& dropped, std::string_view reason,
                  TrainObserver& observer) {
  if (dropped.count == 0) return;
  observer.note("left out",
                fmt::format("{} of {} with {}; the first is line {}", plural(dropped.count, "line"),
                            file, reason, dropped.first_line));
}

// By a hash of the source, so that a sentence which is repeated stays on one side.
PairSide hold_out(PairSide& all) {
  std::vector<std::string> keys(all.pairs.size());
  std::ranges::transform(all.pairs, keys.begin(),
                         [](const TextPair& pair) { return hash_hex(pair.source); });
  std::vector<std::string> sorted = keys;
  std::ranges::sort(sorted);
  const std::string& last = sorted[std::clamp<size_t>(keys.size() / 20, 1, kMostHeldOutPairs) - 1];
  if (last == sorted.back())
    refuse("{} has {}, and too few different sentences to hold any out for validation", all.name,
           plural(std::ssize(keys), "usable pair"));
  PairSide kept{all.name};
  PairSide held{all.name};
  for (size_t i = 0; i < keys.size(); ++i) {
    PairSide& side = keys[i] <= last ? held : kept;
    side.pairs.push_back(std::move(all.pairs[i]));
    if (!all.trees.empty()) side.trees.push_back(std::move(all.trees[i]));
  }
  all = std::move(kept);
  return held;
}

TokenPair encode_pair(const Model& model, const PairSide& side, size_t i) {
  if (model.kind == ModelKind::parser) return encode_tree(model, side.trees[i]);
  return {encode_sentence(model, side.pairs[i].source),
          encode_sentence(model, side.pairs[i].target)};
}

}  // namespace

PairSide read_pair_side(ModelKind kind, const std::vector<std::string>& files,
                        const std::vector<std::string>& fields, TrainObserver& observer) {
  if (kind == ModelKind::parser) {
    PairSide side{files.at(0), {}, read_training_trees(files.at(0))};
    for (const Tree& tree : side.trees)
      side.pairs.push_back({sentence_of(tree), to_string(tree), tree.line});
    return side;
  }
  ParallelText text = read_pairs(files, fields);
  if (text.columns > 2)
    observer.note(
        "note", fmt::format("{} has {} columns; the first two are read", text.name, text.columns));
  const auto is_quoted = [](const TextPair& pair) {
    return pair.source.starts_with('"') && pair.source.ends_with('"');
  };
  if (std::ranges::all_of(text.pairs, is_quoted))
    observer.note("warning",
                  fmt::format("every source in {} is in quotation marks, which are read as text; "
                              "save it without quoting",
                              text.name));
  note_dropped(text.name, text.empty, "an empty side", observer);
  note_dropped(text.name, text.misshapen, "more or fewer tabs than the others", observer);
  return {text.name, std::move(text.pairs)};
}

PairData read_pair_data(ModelKind kind, const PairFiles& files,
                        const std::vector<std::string>& fields, TrainObserver& observer) {
  if (std::ranges::count(files.train, "-") + std::ranges::count(files.valid, "-") > 1)
    refuse("standard input can be read only once");
  PairData data{read_pair_side(kind, files.train, fields, observer), {}, files.valid.empty()};
  data.valid =
      data.held_out ? hold_out(data.train) : read_pair_side(kind, files.valid, fields, observer);
  data.fingerprint = hash_hex(fingerprint_of(data.train) + fingerprint_of(data.valid));
  return data;
}

std::string fingerprint_of(const PairSide& side) {
  Hasher hasher;
  for (const TextPair& pair : side.pairs)
    hasher.add(fmt::format("{}\n{}\n", pair.source, pair.target));
  return hasher.hex();
}

void check_normal_form(const PairData& data, TrainObserver& observer) {
  for (const PairSide* side : {&data.train, &data.valid}) {
    Dropped loose;
    for (const auto& [source, target, line] : side->pairs) {
      if (compose(source) != source || compose(target) != target) loose.add(line);
    }
    if (loose.count == 0) continue;
    return observer.note(
        "warning",
        fmt::format("{} of the pairs in {} are not in Unicode's composed form, the first at line "
                    "{}, so one letter may be learned as two; --normalize nfc mends that",
                    loose.count, side->name, loose.first_line));
  }
}

std::vector<std::string> sample_sentences(const PairData& data, bool composed, int64_t most_bytes) {
  int64_t bytes = 0;
  for (const TextPair& pair : data.train.pairs)
    bytes += std::ssize(pair.source) + (data.train.trees.empty() ? std::ssize(pair.target) : 0);
  std::vector<std::string> sample;
  const auto add = [&](const std::string& sentence) {
    sample.push_back(std::string(" ").append(composed ? compose(sentence) : sentence));
  };
  for (size_t i = 0; i < data.train.pairs.size(); ++i) {
    if (static_cast<int64_t>(fold_in(0, i) % bytes) >= most_bytes) continue;
    add(data.train.pairs[i].source);
    if (data.train.trees.empty()) add(data.train.pairs[i].target);
  }
  return sample;
}

PairCorpus encode_for_scoring(const Model& model, const PairSide& side) {
  PairCorpus corpus{{}, {}, side.pairs};
  for (size_t i = 0; i < side.pairs.size(); ++i)
    corpus.valid.push_back(encode_pair(model, side, i));
  return corpus;
}

PairCorpus encode_pairs(const Model& model, const PairData& data, TrainObserver& observer) {
  PairCorpus corpus = encode_for_scoring(model, data.valid);
  Dropped long_pairs;
  for (size_t i = 0; i < data.train.pairs.size(); ++i) {
    TokenPair pair = encode_pair(model, data.train, i);
    if (std::max(std::ssize(pair.source), std::ssize(pair.target)) > model.context) {
      long_pairs.add(data.train.pairs[i].line);
    } else {
      corpus.train.push_back(std::move(pair));
    }
  }
  if (corpus.train.empty())
    refuse("every pair has a side of over {} tokens; raise --context", model.context);
  note_dropped(data.train.name, long_pairs,
               fmt::format("a side of over {} tokens (--context)", model.context), observer);

  std::set<std::string_view> held;
  for (const TextPair& pair : data.valid.pairs) held.insert(pair.source);
  const size_t distinct = held.size();
  for (const TextPair& pair : data.train.pairs) held.erase(pair.source);
  const size_t seen = distinct - held.size();
  observer.note("pairs", fmt::format("{} from {}", corpus.train.size(), data.train.name));
  observer.note(
      "validation",
      fmt::format("{} {}{}", corpus.valid.size(),
                  data.held_out ? "held out, the same for every seed" : "from " + data.valid.name,
                  10 * seen > distinct
                      ? fmt::format("; {} are also trained on, which will flatter the model", seen)
                      : ""));
  return corpus;
}

}  // namespace headway
