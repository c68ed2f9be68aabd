// /v1/translate, for translators and parsers.
#include "serve/batch_service.h"
#include "tasks/pairs/translation.h"
#include "tasks/task.h"

namespace headway::serve {
namespace {

constexpr int64_t kWidestBeam = 16;
constexpr int64_t kLongestSourcePrefix = 64;  // in tokens
constexpr size_t kMostLines = 4096;           // in one request

// Lines are queued one by one, so that a long text holds up no other.
struct SourceLine {
  std::string text;
  size_t owner = 0;  // the number of the input that it is from
  BeamOptions beam;
  std::string source_prefix;
  std::shared_ptr<const Glossary> glossary;
  bool raw = false;
};

std::shared_ptr<const Glossary> glossary_in(const Fields& fields) {
  const Json* const given = fields.find("glossary");
  if (given == nullptr) return nullptr;
  if (!given->is_object() || !std::ranges::all_of(*given, &Json::is_string))
    refuse_field("glossary", "must be an object that gives each term its translation");
  if (fields.flag("raw")) refuse_field("glossary", "does not go with raw");
  std::vector<TextPair> terms;
  for (const auto& [term, translation] : given->items())
    terms.push_back({term, translation, std::ssize(terms) + 1});
  return std::make_shared<Glossary>(terms, "the glossary");
}

class TranslationService final : public BatchService<SourceLine, Translation> {
 public:
  explicit TranslationService(const Served& served) : BatchService(served, "outputs") {}

  [[nodiscard]] const char* route() const override { return "/v1/translate"; }

 private:
  [[nodiscard]] std::vector<SourceLine> read_inputs(const Json& body) const override {
    const Fields fields(
        body, {"model", "input", "beam", "length_penalty", "source_prefix", "glossary", "raw"});
    BeamOptions beam;
    beam.width = served_.model.generation.beam.value_or(beam.width);
    beam.width = static_cast<int>(fields.integer("beam", 1, kWidestBeam).value_or(beam.width));
    beam.alpha = fields.real("length_penalty", 0, 10).value_or(beam.alpha);
    const std::string prefix = fields.text("source_prefix").value_or("");
    if (served_.count_tokens("source_prefix", prefix, kLongestInput) > kLongestSourcePrefix)
      refuse_field("source_prefix", fmt::format("has more than {} tokens", kLongestSourcePrefix));
    const std::shared_ptr<const Glossary> glossary = glossary_in(fields);
    if ((glossary || !prefix.empty()) && !task_of(served_.model).can(Use::translate))
      refuse_field(glossary ? "glossary" : "source_prefix",
                   "is for translators, and this is a parser");
    const std::vector<std::string> texts = fields.texts("input", kMostInputs);
    for (const std::string& text : texts) served_.count_tokens("input", text, kLongestInput);
    const auto [lines, owners] = split_into_lines(texts);
    if (lines.size() > kMostLines)
      refuse_field("input", fmt::format("has more than {} lines in all", kMostLines));
    std::vector<SourceLine> inputs;
    for (size_t i = 0; i < lines.size(); ++i)
      inputs.push_back({lines[i], owners[i], beam, prefix, glossary, fields.flag("raw")});
    return inputs;
  }

  [[nodiscard]] Json describe(const std::vector<SourceLine>& inputs,
                              const std::vector<Translation>& results) const override {
    std::vector<size_t> owners;
    for (const SourceLine& input : inputs) owners.push_back(input.owner);
    Json all = Json::array();
    for (const auto& [best, parts, cut, is_too_long] : join_lines(results, owners)) {
      all.push_back({{"text", best[0].text},
                     {"log_probability", best[0].log_probability},
                     {"parts", parts},
                     {"cut", cut}});
    }
    return all;
  }

  [[nodiscard]] bool go_together(const SourceLine& a, const SourceLine& b) const override {
    return a.beam == b.beam && a.source_prefix == b.source_prefix && a.glossary == b.glossary &&
           a.raw == b.raw;
  }

  std::vector<Translation> run(const std::vector<SourceLine>& inputs,
                               const std::function<void()>& check_wanted) override {
    const BeamOptions& beam = inputs[0].beam;
    if (!translator_ || translator_->beam() != beam) {
      translator_.emplace(served_.model, served_.weights, beam,
                          served_.options.batch.value_or(kUsualInputBatch));
    }
    std::vector<std::string> texts;
    for (const SourceLine& input : inputs) texts.push_back(input.text);
    return translator_->translate(
        texts, {{}, inputs[0].source_prefix, inputs[0].glossary.get(), inputs[0].raw},
        check_wanted);
  }

  std::optional<Translator> translator_;
};

}  // namespace

std::unique_ptr<Service> make_translation_service(const Served& served) {
  return std::make_unique<TranslationService>(served);
}

}  // namespace headway::serve
