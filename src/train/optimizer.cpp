#include "train/optimizer.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/fail.h"
#include "graph/ops.h"
#include "graph/primitive.h"
#include "train/muon.h"

namespace headway {
namespace {

constexpr const char* kRate = "@rate";
// The host works these out, as float32 would lose too many digits: 1 / (1 - beta^t) for each of
// Adam's moments, and the share t^-0.8 that a step has in Adafactor's averages.
constexpr const char* kMeanCorrection = "@mean_correction";
constexpr const char* kSquareCorrection = "@square_correction";
constexpr const char* kNewShare = "@new_share";

constexpr double kAdamShareUnderMuon = 0.2;  // of the learning rate

Tensor root(Tensor x) { return apply(Op::sqrt, x); }
Tensor length_of(Tensor x) { return root(sum_all(x * x)); }

Tensor mean_to(Tensor x, const Shape& shape) {
  return sum_to(x, shape) *
         (static_cast<double>(shape.size()) / static_cast<double>(x.shape().size()));
}

// One parameter, or the rows of a sparse table that a step touched, as a rule sees it.
struct Slot {
  const Recipe& settings;
  const Input& parameter;
  Tensor gradient;
  Tensor rows;
  Tensor token_share;  // of one token in the gradient

  [[nodiscard]] Graph& graph() const { return *gradient.graph; }
  [[nodiscard]] Tensor scalar(const char* name) const {
    return graph().input({name, InputKind::data, {}});
  }
  [[nodiscard]] Tensor rate() const { return scalar(kRate) * parameter.rate; }
  [[nodiscard]] Tensor weight() const { return read(parameter); }
  [[nodiscard]] double decay() const {
    return parameter.rank > 1 && parameter.decays ? settings.weight_decay : 0;
  }

  // A parameter's own factor scales its steps, but not its decay.
  [[nodiscard]] Tensor decayed() const {
    return decay() > 0 ? weight() * (1 - scalar(kRate) * decay()) : weight();
  }

  [[nodiscard]] Tensor read(const Input& input) const {
    return rows ? gather(graph().input(input), rows) : graph().input(input);
  }

  void write(const Input& input, Tensor value) const {
    const Tensor whole = graph().input(input);
    graph().set_update(whole, rows ? put(whole, value, rows) : value);
  }

  // The new value of a state: `kept` of the old one, plus `added`.
  [[nodiscard]] Tensor average(std::string_view prefix, Term kept, Tensor added) const {
    Input state = state_like(parameter, prefix);
    state.shape = rows ? state.shape.with(kChannel, added.shape()) : added.shape();
    const Tensor value = read(state) * kept + added;
    write(state, value);
    return value;
  }

  [[nodiscard]] std::pair<Tensor, Tensor> moments() const {
    const Tensor mean = average("adam/mean/", settings.beta1, gradient * (1 - settings.beta1));
    return {mean,
            average("adam/square/", settings.beta2, gradient * gradient * (1 - settings.beta2))};
  }
};

Tensor adamw(const Slot& slot) {
  const auto [mean, square] = slot.moments();
  const Tensor spread = root(square) * root(slot.scalar(kSquareCorrection)) + slot.settings.epsilon;
  return mean / spread * -(slot.rate() * slot.scalar(kMeanCorrection)) + slot.decayed();
}

Tensor sgd(const Slot& slot) { return slot.decayed() - slot.gradient * slot.rate(); }

Tensor adagrad(const Slot& slot) {
  const Tensor total = slot.average("adagrad/square/", 1, slot.gradient * slot.gradient);
  return slot.weight() - slot.gradient / (root(total) + 1e-10) * slot.rate();
}

// Adagrad with one sum for each row, which forgets a little whenever that row is used. It moves a
// third of the memory that AdamW does.
Tensor rowwise(const Slot& slot) {
  const Tensor gradient = slot.gradient;
  const Tensor square = mean_to(gradient * gradient, gradient.shape().with(kChannel, 1));
  const Tensor total = slot.average("rowwise/square/", slot.settings.beta2, square);
  // A gradient far smaller than one token's should not earn a whole step.
  const Tensor least = slot.token_share * 0.1;
  return gradient * (-slot.rate() / (root(total) + least)) + slot.decayed();
}

Tensor muon(const Slot& slot) {
  const double momentum = slot.settings.beta1;
  const Tensor mean = slot.average("muon/mean/", momentum, slot.gradient * (1 - momentum));
  const Tensor direction = orthogonalise(slot.gradient * (1 - momentum) + mean * momentum,
                                         slot.settings.muon_iterations);
  const Shape& shape = slot.parameter.shape;
  const double widening = static_cast<double>(shape[3]) / static_cast<double>(shape[2]);
  return direction * (slot.rate() * -std::sqrt(std::max(widening, 1.0))) + slot.decayed();
}

// As NVIDIA's Transformer-XL has it, with no bias correction.
Tensor lamb(const Slot& slot) {
  const auto [mean, square] = slot.moments();
  Tensor direction = mean / (root(square) + 1e-6);
  if (slot.decay() > 0) direction = direction + slot.weight() * slot.decay();
  const Tensor size = minimum(length_of(slot.weight()), 10);
  const Tensor step = length_of(direction);
  const Tensor trust = select(equal(minimum(size, step), 0), 1, size / (step + 1e-6));
  return slot.weight() - direction * (slot.rate() * trust);
}

// As Mesh TensorFlow has it: factored over the two longest axes, if both have 128 or more.
Tensor adafactor(const Slot& slot) {
  const Shape& shape = slot.parameter.shape;
  std::array axes = {1, 2, 3};
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) { return shape[axis]; });
  const Tensor share = slot.scalar(kNewShare);
  const Tensor square = slot.gradient * slot.gradient + 1e-30;
  const auto average = [&](std::string_view prefix, const Shape& of) {
    return slot.average(prefix, 1 - share, mean_to(square, of) * share);
  };
  Tensor direction;
  if (shape[axes[1]] >= 128) {
    const Tensor rows = average("adafactor/rows/", shape.with(axes[0], 1));
    const Tensor columns = average("adafactor/columns/", shape.with(axes[1], 1));
    // Their product would underflow where the gradient is zero.
    const Tensor overall = mean_to(rows, rows.shape().with(axes[1], 1));
    direction = slot.gradient * (root(overall) / root(rows)) * (1 / root(columns));
  } else {
    direction = slot.gradient / root(average("adafactor/square/", shape));
  }
  const auto rms = [](Tensor x) { return root(mean_to(x * x, {})); };
  return slot.weight() -
         direction * (slot.rate() * maximum(rms(slot.weight()), 1e-3) / maximum(rms(direction), 1));
}

struct Rule {
  std::string_view name;
  std::string_view title;
  Tensor (*moved)(const Slot&);
  bool by_element;  // so it can update some rows of a table alone
  bool has_moments;
  double rate;
};

constexpr std::array<Rule, 7> kRules = {
    {{"adamw", "AdamW", adamw, true, true, 1e-3},
     {"adafactor", "Adafactor", adafactor, false, false, 1e-2},
     {"lamb", "LAMB", lamb, false, true, 1e-2},
     {"adagrad", "Adagrad", adagrad, true, false, 1e-2},
     {"muon", "Muon", muon, false, true, 2e-2},
     {"rowwise", "Row-wise Adagrad", rowwise, true, false, 1e-2},
     {"sgd", "SGD", sgd, true, false, 1e-1}}};

const Rule& rule_named(std::string_view name) {
  const auto* const found = std::ranges::find(kRules, name, &Rule::name);
  if (found == kRules.end())
    refuse("'{}' is not an optimizer; choose adamw, muon, adafactor, lamb, adagrad, rowwise or sgd",
           name);
  return *found;
}

void apply_group(const std::string& group, std::vector<Input>& parameters) {
  const size_t equals = group.find('=');
  if (equals == std::string::npos)
    refuse("--group {}: expected PATTERN=OPTIMIZER, as in 'embedding=adagrad'", group);
  const size_t colon = std::min(group.find(':', equals), group.size());
  double factor = 1;
  if (colon < group.size()) {
    const char* const end = group.data() + group.size();
    const auto parsed = std::from_chars(&group[colon + 1], end, factor);
    if (parsed.ec != std::errc() || parsed.ptr != end || !std::isfinite(factor) || factor < 0)
      refuse("--group {}: after ':' comes a factor on the learning rate, of 0 or more", group);
  }
  bool matched = false;
  for (Input& parameter : parameters) {
    if (::fnmatch(group.substr(0, equals).c_str(), parameter.name.c_str(), 0) != 0) continue;
    matched = true;
    parameter.optimizer = group.substr(equals + 1, colon - equals - 1);
    parameter.rate = factor;
  }
  if (!matched) {
    refuse("--group {}: no parameter matches; they have names such as {}, and * matches any text",
           group, parameters.back().name);
  }
}

}  // namespace

Recipe default_recipe(const std::string& optimizer) {
  Recipe recipe{.optimizer = optimizer, .lr = rule_named(optimizer).rate};
  if (optimizer == "muon")
    return overlay(recipe, {.beta1 = 0.95, .beta2 = 0.95, .weight_decay = 0.01, .clip = 0});
  if (optimizer == "lamb")
    return overlay(recipe, {.beta2 = 0.999, .weight_decay = 0, .clip = 0.25});
  return optimizer == "adafactor" ? overlay(recipe, {.schedule = "primer", .clip = 0}) : recipe;
}

std::string describe_optimizer(const Recipe& recipe) {
  const Rule& rule = rule_named(recipe.optimizer);
  std::string text = fmt::format("{}, lr {:.3g}", rule.title, recipe.lr);
  if (rule.has_moments) {
    text += fmt::format(", betas {} and {}, weight decay {}", recipe.beta1, recipe.beta2,
                        recipe.weight_decay);
  }
  if (recipe.clip > 0) text += fmt::format(", clip {}", recipe.clip);
  for (const std::string& group : recipe.group) text += "; " + group;
  return text;
}

std::vector<Input> assign_optimizers(const Recipe& recipe, std::vector<Input> parameters,
                                     const std::set<std::string>& hidden) {
  const std::vector<Input> declared = parameters;
  for (const std::string& group : recipe.group) apply_group(group, parameters);
  for (size_t i = 0; i < declared.size(); ++i) {
    if (declared[i].rate == 0) parameters[i].rate = 0;  // what the architecture froze stays so
  }
  for (Input& parameter : parameters) {
    if (parameter.optimizer.empty() && recipe.optimizer == "muon" &&
        !hidden.contains(parameter.name)) {
      parameter.optimizer = "adamw";
      parameter.rate *= kAdamShareUnderMuon;
    }
    if (parameter.optimizer.empty()) parameter.optimizer = recipe.optimizer;
    if (!rule_named(parameter.optimizer).by_element && parameter.sparse) {
      refuse("{} is sparse, but {} works on whole tensors; use adagrad, rowwise or adamw for it",
             parameter.name, parameter.optimizer);
    }
  }
  return parameters;
}

Input state_like(const Input& parameter, std::string_view prefix) {
  return {std::string(prefix) + parameter.name, InputKind::state, parameter.shape, parameter.type,
          parameter.rank};
}

Update add_optimizer_update(const Recipe& recipe, std::vector<ParameterGradient> gradients,
                            Tensor count, Tensor loss) {
  Graph& graph = *loss.graph;
  Tensors own_squares;
  for (ParameterGradient& gradient : gradients) {
    if (gradient.rows) {
      // The first use of a row gets the sum over all its uses. The others update nothing.
      const Tensor first = first_alike(gradient.rows);
      const Tensor place = iota(graph, kHead, first.shape()[kHead]);
      gradient.sum = scatter(gradient.sum, first, gradient.sum.shape());
      gradient.rows = select(equal(first, place), gradient.rows, -1);
    }
    own_squares.push_back(sum_all(gradient.sum * gradient.sum));
  }
  // Added up afterwards, so that the additions fuse and no parameter's sum waits for another's.
  Tensor squares = graph.constant(0);
  for (const Tensor own : own_squares) squares = squares + own;
  const Tensor norm = root(squares) / count;
  const Tensor finite = less(apply(Op::abs, norm + loss), HUGE_VAL);
  const Tensor scale =
      (recipe.clip > 0 ? minimum(recipe.clip / (norm + 1e-6), 1) : graph.constant(1)) / count;

  for (const auto& [parameter, sum, rows] : gradients) {
    const Slot slot{recipe, parameter, sum * scale, rows, scale};
    slot.write(parameter,
               select(finite, rule_named(parameter.optimizer).moved(slot), slot.weight()));
  }
  return {norm, finite};
}

void set_optimizer_inputs(Program& program, const Recipe& recipe, int64_t step,
                          double learning_rate) {
  const auto set = [&](const char* name, double value) {
    program.write(name, std::array{static_cast<float>(value)});
  };
  const auto number = static_cast<double>(step + 1);
  set(kRate, learning_rate);
  set(kMeanCorrection, 1 / (1 - std::pow(recipe.beta1, number)));
  set(kSquareCorrection, 1 / (1 - std::pow(recipe.beta2, number)));
  set(kNewShare, std::pow(number, -0.8));
}

}  // namespace headway
