// headway._core: the public library, with the GIL released and Ctrl-C heard. The package's Python
// files give it its shape.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "headway/headway.h"
#include "keywords.h"

namespace {

namespace nb = nanobind;
using headway::TrainedModel;
using headway::python::Keywords;
using std::filesystem::path;

// The GIL is released for as long as this lives.
//
// At its exit, Python ends a daemon thread that asks for the GIL by unwinding it, which aborts in a
// destructor. So such a thread is left asleep instead.
class Released {
 public:
  Released() = default;
  Released(const Released&) = delete;
  Released& operator=(const Released&) = delete;
  ~Released() { take(); }

  // Calls `function` with the GIL, unless it is None. Python's exceptions, KeyboardInterrupt among
  // them, unwind through the library like any other.
  template <typename... Arguments>
  void call(nb::handle function, const Arguments&... arguments) {
    take();
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!function.is_none()) function(arguments...);
    } catch (const std::exception&) {
      saved_ = PyEval_SaveThread();
      throw;
    } catch (...) {
      sleep_for_ever();
    }
    saved_ = PyEval_SaveThread();
  }

  headway::Listener listener(nb::handle callback) {
    return [this, callback](const headway::Event& event) {
      call(callback, event.kind, event.text, event.done, event.step, event.loss);
    };
  }

 private:
  [[noreturn]] static void sleep_for_ever() {
    while (true) ::pause();
  }

  void take() {
    try {
      PyEval_RestoreThread(saved_);
    } catch (...) {
      sleep_for_ever();
    }
  }

  PyThreadState* saved_ = PyEval_SaveThread();
};

void take_text_and_pairs(Keywords& keywords, headway::RunSettings& run) {
  keywords.take("text_field", run.text_fields)
      .take("include", run.include)
      .take("exclude", run.exclude)
      .take("encoding", run.encoding)
      .take("objective", run.objective)
      .take("source", run.source)
      .take("target", run.target)
      .take("valid_source", run.valid_source)
      .take("valid_target", run.valid_target)
      .take("pairs", run.pairs)
      .take("trees", run.trees)
      .take("normalize", run.normalize)
      .take("cache_dir", run.cache_dir);
}

void take_race(Keywords& keywords, headway::RaceSettings& race) {
  keywords.take("arch", race.entrants)
      .take("seeds", race.seeds)
      .take("protocol", race.protocol)
      .take("rungs", race.rungs)
      .take("own_settings", race.own_settings)
      .take("match_parameters", race.match_parameters)
      .take("lr_sweep", race.sweep)
      .take("ablate", race.ablate)
      .take("change", race.changes)
      .take("scaling", race.scaling)
      .take("size", race.sizes);
}

headway::SearchMethod take_search(Keywords& keywords, bool par, headway::SearchSettings& search) {
  keywords.take_duration("for", search.for_seconds)
      .take_duration("proxy", search.proxy_seconds)
      .take("seeds", search.seeds);
  if (par) {
    keywords.take("latency_penalty", search.penalties);
    return headway::SearchMethod::par;
  }
  std::string method = "evolution";
  keywords.take("method", method)
      .take("space", search.spaces)
      .take("parts", search.parts)
      .take("random_start", search.random_start)
      .take("population", search.population)
      .take("tournament", search.tournament)
      .take("hurdles", search.hurdles)
      .take("min_parameters", search.fewest_parameters)
      .take("max_parameters", search.most_parameters);
  if (method == "evolution") return headway::SearchMethod::evolve;
  if (method == "random") return headway::SearchMethod::random;
  throw headway::InputError("--method must be evolution or random");
}

// `job` is train, plan, finetune, compare, evolve or par. Gives the result's JSON.
std::string run(const std::string& job, const nb::dict& given, nb::handle callback) {
  const bool searches = job == "evolve" || job == "par";
  headway::RunSettings settings;
  Keywords keywords(given);
  keywords.take(settings.training)
      .take("files", settings.files)
      .take("out", settings.out)
      .take("from", settings.from)
      .take("resume", settings.resume)
      .take("overwrite", settings.overwrite)
      .take("valid", settings.valid)
      .take("set", settings.set)
      .take("device", settings.device)
      .take("threads", settings.threads);
  if (job == "compare") take_race(keywords.take("test", settings.test), settings.race);
  if (job == "finetune") {
    keywords.take(settings.columns, true).take("freeze", settings.freeze);
    keywords.take("learn", settings.columns.learn).take("arch", settings.arch);
  } else {
    take_text_and_pairs(keywords.take("arch", settings.arch), settings);
  }
  if (job != "compare" && !searches) keywords.take("tensorboard", settings.tensorboard);
  const auto method =
      searches ? take_search(keywords, job == "par", settings.search) : headway::SearchMethod();
  keywords.finish(searches ? "search" : job);

  Released released;
  const headway::Listener listener = released.listener(callback);
  if (job == "train") return train_model(settings, listener).json;
  if (job == "plan") return plan_training(settings, listener).json;
  if (job == "finetune") return finetune_model(settings, listener).json;
  if (job == "compare") return compare_architectures(settings, listener).json;
  return search_architecture(method, settings, listener).json;
}

std::string import_folder(const path& folder, const path& out, bool overwrite,
                          const std::optional<path>& base, nb::handle callback) {
  Released released;
  return headway::import_model({folder, out, overwrite, base.value_or(path())},
                               released.listener(callback))
      .json;
}

std::string export_folder(const path& model, const std::string& format, const path& out,
                          const std::string& weights, bool overwrite, nb::handle callback) {
  Released released;
  return headway::export_model({model, format, out, weights, overwrite},
                               released.listener(callback))
      .json;
}

std::string score_file(const nb::dict& given, nb::handle callback) {
  headway::ScoreSettings settings;
  Keywords(given)
      .take("metric", settings.metric)
      .take("output", settings.output)
      .take("reference", settings.references)
      .take("baseline", settings.baseline)
      .take("resamples", settings.resamples)
      .take("seed", settings.seed)
      .take("lowercase", settings.lowercase)
      .take("tokenize", settings.tokenize)
      .take("rules", settings.rules)
      .take("reference_tags", settings.reference_tags)
      .take("output_field", settings.output_field)
      .take("reference_field", settings.reference_field)
      .take("encoding", settings.encoding)
      .finish("score");
  Released released;
  return score_output(settings, released.listener(callback)).json;
}

auto report(const path& folder, const std::optional<path>& page) {
  const Released released;
  const headway::ReportSummary written = headway::write_report(folder, page.value_or(path()));
  return std::tuple(written.page, written.json);
}

TrainedModel load(const path& folder, const nb::dict& given, nb::handle callback) {
  headway::LoadSettings settings;
  Keywords(given)
      .take("device", settings.device)
      .take("threads", settings.threads)
      .take("set", settings.set)
      .take("context", settings.context)
      .take("cache_dir", settings.cache_dir)
      .take("weights", settings.weights)
      .finish("load");
  Released released;
  return TrainedModel(folder, settings, released.listener(callback));
}

using Messages = std::vector<std::tuple<std::string, std::string>>;

// Replies to `messages` if there are any, and else continues `prompt`.
std::string generate(TrainedModel& model, const std::string& prompt,
                     const std::optional<Messages>& messages, std::optional<int64_t> tokens,
                     std::optional<double> temperature, std::optional<int64_t> top_k,
                     std::optional<double> top_p, const std::vector<std::string>& stop,
                     std::optional<uint64_t> seed, std::optional<double> min_p,
                     std::optional<double> repetition_penalty, const std::string& schema,
                     nb::handle on_text, nb::handle callback) {
  Released released;
  const auto pass_on = [&](std::string_view text) {
    if (!on_text.is_none()) released.call(on_text, text);
  };
  const headway::GenerateSettings settings{tokens, temperature,        top_k, top_p, stop, seed,
                                           min_p,  repetition_penalty, schema};
  if (!messages) return model.generate(prompt, settings, pass_on, released.listener(callback)).json;
  std::vector<headway::ChatMessage> turns;
  for (const auto& [role, content] : *messages) turns.push_back({role, content});
  return model.chat(turns, settings, pass_on, released.listener(callback)).json;
}

std::vector<std::string> translate(TrainedModel& model, const std::vector<std::string>& texts,
                                   std::optional<int> beam, double length_penalty,
                                   const std::string& source_prefix, const std::string& prefix,
                                   int64_t batch, const std::optional<path>& glossary, bool raw,
                                   nb::handle callback) {
  Released released;
  std::vector<std::string> outputs;
  for (const headway::TranslatedText& output : model.translate(
           texts,
           {beam, length_penalty, source_prefix, prefix, batch, glossary.value_or(path()), raw},
           released.listener(callback)))
    outputs.push_back(output.text);
  return outputs;
}

std::string score(TrainedModel& model, std::string_view text, nb::handle callback) {
  Released released;
  return model.score(text, released.listener(callback)).json;
}

std::string evaluate(TrainedModel& model, const nb::dict& given, nb::handle callback) {
  std::vector<path> files;
  headway::EvalSettings settings;
  Keywords(given)
      .take("files", files)
      .take("text_field", settings.text_fields)
      .take("include", settings.include)
      .take("exclude", settings.exclude)
      .take("encoding", settings.encoding)
      .take("stride", settings.stride)
      .take("batch", settings.batch)
      .finish("evaluate");
  Released released;
  return model.evaluate(files, settings, released.listener(callback)).json;
}

auto evaluate_lines(TrainedModel& model, const path& file, const nb::dict& given,
                    nb::handle callback) {
  headway::EvalSettings settings;
  Keywords(given)
      .take("text_field", settings.text_fields)
      .take("encoding", settings.encoding)
      .finish("evaluate_lines");
  Released released;
  std::vector<std::tuple<int64_t, int64_t, double, std::string, std::string>> rows;
  for (const auto& [line, bytes, bits, text, source] :
       model.evaluate_lines(file, settings, released.listener(callback)).lines)
    rows.emplace_back(line, bytes, bits, text, source);
  return rows;
}

std::string evaluate_labelled(TrainedModel& model, const path& file, const nb::dict& given,
                              nb::handle callback) {
  headway::LabelledEvalSettings settings;
  Keywords(given)
      .take(settings.columns, true)
      .take("limit", settings.limit)
      .take("baseline", settings.baseline)
      .take("seed", settings.seed)
      .take("template", settings.prompt_template)
      .take("shots", settings.shots)
      .take("examples", settings.examples)
      .take("method", settings.method)
      .finish("evaluate_labelled");
  Released released;
  return model.evaluate_labelled(file, settings, released.listener(callback)).json;
}

using Texts = std::vector<std::string>;

// Each input is its texts and its choices.
std::string predict(TrainedModel& model, const std::vector<std::tuple<Texts, Texts>>& given,
                    nb::handle callback) {
  std::vector<headway::PredictInput> inputs;
  for (const auto& [texts, choices] : given) inputs.push_back({texts, choices});
  Released released;
  return model.predict(inputs, released.listener(callback)).json;
}

std::string predict_file(TrainedModel& model, const path& file, const nb::dict& given,
                         nb::handle callback) {
  headway::ColumnOptions columns;
  Keywords(given).take(columns, false).finish("predict_file");
  Released released;
  return model.predict_file(file, columns, released.listener(callback)).json;
}

// A message may quote a path that is not UTF-8.
void raise_as(const char* type, std::string_view message) {
  const nb::object text =
      nb::bytes(message.data(), message.size()).attr("decode")("utf-8", "backslashreplace");
  PyErr_SetObject(nb::module_::import_("headway._results").attr(type).ptr(), text.ptr());
}

void translate_exception(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const headway::InputError& error) {
    raise_as("InputError", error.what());
  } catch (const headway::Error& error) {
    raise_as("Error", error.what());
  }
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  const auto any = nb::arg();
  const auto or_none = nb::arg().none();
  nb::set_leak_warnings(false);  // a daemon thread may still hold a model
  nb::register_exception_translator(translate_exception);
  module.def("version", headway::version);
  module.def("run", run);
  module.def("import_folder", import_folder, any, any, any, or_none, any);
  module.def("export_folder", export_folder);
  module.def("score", score_file);
  module.def("report", report, any, or_none);
  module.def("load", load);
  nb::class_<TrainedModel>(module, "Model")
      .def("kind", &TrainedModel::kind)
      .def("context", &TrainedModel::context)
      .def("generate", generate, any, or_none, or_none, or_none, or_none, or_none, any, or_none,
           or_none, or_none, any, or_none, any)
      .def("translate", translate, any, or_none, any, any, any, any, or_none, any, any)
      .def("score", score)
      .def("evaluate", evaluate)
      .def("evaluate_lines", evaluate_lines)
      .def("evaluate_labelled", evaluate_labelled)
      .def("predict", predict)
      .def("predict_file", predict_file);
}
