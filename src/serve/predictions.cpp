// /v1/classify, for every kind of fine-tuned model.
#include "base/unicode.h"
#include "base/words.h"
#include "serve/batch_service.h"
#include "tasks/labelled/prediction_json.h"
#include "tasks/labelled/predictor.h"

namespace headway::serve {
namespace {

constexpr size_t kMostChoicesOffered = 32;
constexpr const char* kSecondText = "text_pair";

struct Question {
  labelled::Item item;
  bool cut = false;
  bool wants_probabilities = false;
};

class PredictionService final : public BatchService<Question, labelled::Prediction> {
 public:
  explicit PredictionService(const Served& served)
      : BatchService(served, "predictions"), workspace_(served.weights) {}

  [[nodiscard]] const char* route() const override { return "/v1/classify"; }

 private:
  [[nodiscard]] labelled::Item read_item(const Json& input) const {
    const std::vector<std::string> names = input_fields(served_.model);
    if (input.is_string() && names.size() == 1) return {{input.get<std::string>()}};
    if (!input.is_object()) {
      refuse_field("input", fmt::format("must be {}an object with {}, or a list of such",
                                        names.size() == 1 ? "a string, " : "", join(names)));
    }
    const labelled::InputForm form = labelled::input_form(served_.model);
    const bool chooses = form.has_choices;
    std::vector<std::string> known = names;
    if (form.may_have_pair) known.emplace_back(kSecondText);
    const Fields fields(input, known);
    labelled::Item item;
    for (const std::string& name : std::span(known).first(known.size() - (chooses ? 1 : 0))) {
      if (const std::optional<std::string> text = fields.text(name)) {
        item.texts.push_back(*text);
      } else if (std::ranges::count(names, name) > 0) {
        refuse_field(name, "is missing from an input");
      }
    }
    if (!chooses) return item;
    for (const std::string& choice : fields.texts(names.back(), kMostChoicesOffered))
      item.choices.emplace_back(trim(choice));
    if (item.choices.empty() || std::ranges::count(item.choices, "") > 0)
      refuse_field(names.back(), "must be a list of strings, none of them empty");
    return item;
  }

  [[nodiscard]] std::vector<Question> read_inputs(const Json& body) const override {
    std::vector<Question> questions;
    const Fields fields(body, {"model", "input", "probabilities"});
    for (const Json* const input : fields.each("input", kMostInputs)) {
      labelled::Item item = read_item(*input);
      served_.count_tokens("input", join(item.texts, " ") + join(item.choices, " "), kLongestInput);
      const Model& model = served_.model;
      const bool cut = encode_task(model, labelled::data_to_predict(model, {item})).cut.count > 0;
      questions.push_back({std::move(item), cut, fields.flag("probabilities")});
    }
    return questions;
  }

  [[nodiscard]] Json describe(const std::vector<Question>& questions,
                              const std::vector<labelled::Prediction>& results) const override {
    Json all = Json::array();
    for (labelled::Prediction result : results) {
      const Question& question = questions[all.size()];
      if (!question.wants_probabilities) result.probabilities.clear();
      all.push_back(prediction_json(served_.model, result));
      all.back()["cut"] = question.cut;
    }
    return all;
  }

  std::vector<labelled::Prediction> run(const std::vector<Question>& questions,
                                        const std::function<void()>& check_wanted) override {
    std::vector<labelled::Item> items;
    for (const Question& question : questions) items.push_back(question.item);
    const Model& model = served_.model;
    const labelled::LabelledData data = data_to_predict(model, std::move(items));
    return predict(model, workspace_, data, true, [&](double /*done*/) { check_wanted(); })
        .predictions;
  }

  Workspace workspace_;
};

}  // namespace

std::vector<std::string> input_fields(const Model& model) {
  auto [names, may_have_pair, has_choices] = labelled::input_form(model);
  if (has_choices) names.emplace_back("choices");
  return names;
}

std::unique_ptr<Service> make_prediction_service(const Served& served) {
  return std::make_unique<PredictionService>(served);
}

}  // namespace headway::serve
