#include "experiment/search/workers/seed_folder.h"

#include "base/fail.h"
#include "tasks/text/token_dataset.h"

namespace headway::search {
namespace {

constexpr const char* kTrainTokensFile = "train.tokens";
constexpr const char* kValidTokensFile = "valid.tokens";
constexpr std::array kHalves = {"choosing.tokens", "confirming.tokens"};
constexpr const char* kFittingFile = "fitting.tokens";
// Of each half, evenly spaced. Few, so that a cache of the document is of use in them.
constexpr int kPassages = 4;

fs::path folder_for(const fs::path& seed, int64_t vocab) {
  return seed / fmt::format("vocab-{}", vocab);
}

TokenFile open_tokens(const fs::path& path, const Model& model) {
  const std::optional<TokenFile> file = TokenFile::open(path, task_of(model).ids_in_files(model));
  if (!file) refuse("{} is missing or damaged; restore it from a copy", path.string());
  return *file;
}

// Takes that `share` of the bytes. A token belongs where its middle does. A gate flatters the text
// that it was fitted on, so it gets passages of its own from the first half, if that has room.
void write_halves(const fs::path& folder, const Model& model, double share) {
  const TokenFile valid = open_tokens(folder / kValidTokensFile, model);
  const auto bytes_at = [&](int64_t i) {
    return static_cast<double>(model.tokenizer.piece(valid[i]).size());
  };
  double all = 0;
  for (int64_t i = 0; i < valid.size(); ++i) all += bytes_at(i);
  TokenFileWriter first(folder / kHalves[0], model.tokenizer.size());
  TokenFileWriter second(folder / kHalves[1], model.tokenizer.size());
  TokenFileWriter fitting(folder / kFittingFile, model.tokenizer.size());
  double before = 0;
  for (int64_t i = 0; i < valid.size(); before += bytes_at(i++)) {
    const double passage = (before + bytes_at(i) / 2) / all * 2 * kPassages;
    const double within = passage - std::floor(passage);
    const std::array token = {valid[i]};
    if (within < share) (passage < kPassages ? first : second).add(token);
    if (passage < kPassages && (share <= 0.5 ? 1 - within : within) < share) fitting.add(token);
  }
  fitting.finish();
  first.finish();
  second.finish();
}

}  // namespace

void save_seed(const fs::path& folder, const Training& training, const std::vector<SeedText>& texts,
               int64_t scored_tokens) {
  const SeedText& seed = texts[0];
  const double share = 2 * static_cast<double>(scored_tokens) /
                       static_cast<double>(seed.dataset->scored_tokens(seed.model, Split::valid));
  for (const SeedText& text : texts) {
    const fs::path own = &text == &seed ? folder / kSeedFolder
                                        : folder_for(folder / kSeedFolder, text.model.vocab());
    create_folder(own);
    text.write_tokens(own / kTrainTokensFile, own / kValidTokensFile);
    if (can_vary_tokens(text.model)) write_halves(own, text.model, share);
    save_description(own, text.model, headway::to_json(training));
  }
}

OpenSeed open_seed(const fs::path& folder, int64_t vocab, bool unseen) {
  StoredModel stored = open_model(folder / kSeedFolder);
  if (vocab > 0 && vocab != stored.model.vocab())
    stored = open_model(folder_for(stored.folder, vocab));
  const Model& model = stored.model;
  const fs::path half = stored.folder / kHalves[unseen ? 1 : 0];
  const bool is_cut = fs::exists(half);
  const auto [recipe, provenance] = parse_training(stored.training);
  const TokenFile train = open_tokens(stored.folder / kTrainTokensFile, model);
  const auto scoring = [&](const fs::path& file) {
    return task_of(model).over_tokens(train, open_tokens(file, model));
  };
  if (is_cut)
    return {{model, recipe, provenance, scoring(half)},
            Split::valid,
            scoring(stored.folder / kFittingFile)};
  return {{model, recipe, provenance, scoring(stored.folder / kValidTokensFile)},
          unseen ? Split::second_half : Split::first_half};
}

Sizes sizes_for(const RunPlan& seed, const Architecture& architecture) {
  const Sizes usual = one_row(seed.model);
  if (!can_vary_tokens(seed.model)) return usual;
  Sizes sizes = usual;
  for (const auto& [name, size] :
       {std::pair{"train.vocab", &sizes.vocab}, {"train.context", &sizes.context}}) {
    const std::optional<double> own = number_of(architecture, name, usual);
    if (own && own != number_of(seed.model.architecture, name, usual)) *size = std::llround(*own);
  }
  return sizes;
}

Recipe recipe_for(const RunPlan& seed, const Architecture& architecture) {
  const Recipe usual = recipe_of(seed.model.architecture, one_row(seed.model));
  const Recipe own = recipe_of(architecture, sizes_for(seed, architecture));
  Recipe recipe = seed.recipe;
  for (const Setting& setting : all_settings()) {
    if (belongs_to_file(setting) && setting.get(own) != setting.get(usual))
      setting.set(recipe, setting.get(own));
  }
  return recipe;
}

}  // namespace headway::search
