// /v1/translate, for translators and parsers.
#include "serve/batch_service.h"
#include "tasks/translator.h"

namespace headway::serve {
namespace {

constexpr int64_t kWidestBeam = 16;
constexpr int64_t kLongestSourcePrefix = 64;  // in tokens

struct SourceText {
  std::string text;
  BeamOptions beam;
  std::string source_prefix;
};

class TranslationService final : public BatchService<SourceText> {
 public:
  explicit TranslationService(const Served& served) : BatchService(served, "outputs") {}

  [[nodiscard]] const char* route() const override { return "/v1/translate"; }

 private:
  [[nodiscard]] std::vector<SourceText> read_inputs(const Json& body) const override {
    const Fields fields(body, {"model", "input", "beam", "length_penalty", "source_prefix"});
    BeamOptions beam;
    beam.width = static_cast<int>(fields.integer("beam", 1, kWidestBeam).value_or(beam.width));
    beam.alpha = fields.real("length_penalty", 0, 10).value_or(beam.alpha);
    const std::string prefix = fields.text("source_prefix").value_or("");
    if (served_.count_tokens("source_prefix", prefix, kLongestInput) > kLongestSourcePrefix)
      refuse_field("source_prefix", fmt::format("has more than {} tokens", kLongestSourcePrefix));
    if (!prefix.empty() && served_.model.kind == ModelKind::parser)
      refuse_field("source_prefix", "is for translators, and this is a parser");
    std::vector<SourceText> inputs;
    for (std::string& text : fields.texts("input", kMostInputs)) {
      served_.count_tokens("input", text, kLongestInput);
      inputs.push_back({std::move(text), beam, prefix});
    }
    return inputs;
  }

  [[nodiscard]] bool go_together(const SourceText& a, const SourceText& b) const override {
    return a.beam == b.beam && a.source_prefix == b.source_prefix;
  }

  std::vector<Json> run(const std::vector<SourceText>& inputs,
                        const std::function<void()>& check_wanted) override {
    const BeamOptions& beam = inputs[0].beam;
    if (!translator_ || translator_->beam() != beam) {
      translator_.emplace(served_.model, served_.weights, beam,
                          served_.options.batch.value_or(kUsualInputBatch));
    }
    std::vector<std::string> texts;
    for (const SourceText& input : inputs) texts.push_back(input.text);
    std::vector<Json> results;
    for (const auto& [best, parts, cut] :
         translator_->translate_texts(texts, inputs[0].source_prefix, check_wanted)) {
      results.push_back({{"text", best[0].text},
                         {"log_probability", best[0].log_probability},
                         {"parts", parts},
                         {"cut", cut}});
    }
    return results;
  }

  std::optional<Translator> translator_;
};

}  // namespace

std::unique_ptr<Service> make_translation_service(const Served& served) {
  return std::make_unique<TranslationService>(served);
}

}  // namespace headway::serve
