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

namespace {

namespace nb = nanobind;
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

// Gives the command's JSON. Flags are bytes, as they may hold paths.
std::string run(const std::string& command, const std::vector<path>& files, const path& out,
                const std::vector<nb::bytes>& flags, nb::handle callback) {
  headway::RunSettings settings{files, out};
  for (const nb::bytes& flag : flags) settings.flags.emplace_back(flag.c_str(), flag.size());
  Released released;
  const headway::Listener listener = released.listener(callback);
  if (command == "train") return train_model(settings, listener).json;
  if (command == "compare") return compare_architectures(settings, listener).json;
  using headway::SearchMethod;
  const SearchMethod method = command == "par" ? SearchMethod::par : SearchMethod::evolve;
  return search_architecture(method, settings, listener).json;
}

headway::TrainedModel load(const path& folder, const std::string& device, int threads,
                           nb::handle callback) {
  Released released;
  return headway::TrainedModel(folder, {device, threads}, released.listener(callback));
}

auto generate(headway::TrainedModel& model, const std::string& prompt, int64_t tokens,
              double temperature, int64_t top_k, double top_p, const std::vector<std::string>& stop,
              std::optional<uint64_t> seed, nb::handle on_text) {
  const nb::handle nobody = Py_None;
  Released released;
  const auto pass_on = [&](std::string_view text) {
    if (!on_text.is_none()) released.call(on_text, text);
  };
  const headway::GeneratedText made = model.generate(
      prompt, {tokens, temperature, top_k, top_p, stop, seed}, pass_on, released.listener(nobody));
  return std::tuple(made.text, made.tokens, made.finish_reason, made.seed);
}

std::vector<std::string> translate(headway::TrainedModel& model,
                                   const std::vector<std::string>& texts, int beam,
                                   double length_penalty, const std::string& source_prefix,
                                   nb::handle callback) {
  Released released;
  std::vector<std::string> outputs;
  for (const headway::TranslatedText& output :
       model.translate(texts, {beam, length_penalty, source_prefix}, released.listener(callback)))
    outputs.push_back(output.text);
  return outputs;
}

auto score(headway::TrainedModel& model, std::string_view text, nb::handle callback) {
  Released released;
  const headway::TextScore found = model.score(text, released.listener(callback));
  return std::tuple(found.tokens, found.bytes, found.loss, found.perplexity, found.bits_per_byte);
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
  module.def("load", load);
  nb::class_<headway::TrainedModel>(module, "Model")
      .def("kind", &headway::TrainedModel::kind)
      .def("context", &headway::TrainedModel::context)
      .def("generate", generate, any, any, any, any, any, any, or_none, or_none)
      .def("translate", translate)
      .def("score", score);
}
