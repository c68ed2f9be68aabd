// headway._core: the public library, with the GIL released and Ctrl-C heard. The package's Python
// files give it its shape.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "headway/headway.h"

namespace {

namespace nb = nanobind;
using std::filesystem::path;

// It needs the GIL. The KeyboardInterrupt unwinds through the library like any exception.
void hear_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// `callback` outlives the call, and may be None.
headway::Listener listener_of(nb::handle callback) {
  return [callback](const headway::Event& event) {
    const nb::gil_scoped_acquire held;
    hear_signals();
    if (!callback.is_none()) callback(event.kind, event.text, event.done, event.step, event.loss);
  };
}

template <typename Call>
auto released(const Call& call) {
  const nb::gil_scoped_release release;
  return call();
}

// Gives the command's JSON. Flags are bytes, as they may hold paths.
std::string run(const std::string& command, const std::vector<path>& files, const path& out,
                const std::vector<nb::bytes>& flags, nb::handle callback) {
  headway::RunSettings settings{files, out};
  for (const nb::bytes& flag : flags) settings.flags.emplace_back(flag.c_str(), flag.size());
  const headway::Listener listener = listener_of(callback);
  const nb::gil_scoped_release release;
  if (command == "train") return train_model(settings, listener).json;
  if (command == "compare") return compare_architectures(settings, listener).json;
  using headway::SearchMethod;
  const SearchMethod method = command == "par" ? SearchMethod::par : SearchMethod::evolve;
  return search_architecture(method, settings, listener).json;
}

headway::TrainedModel load(const path& folder, const std::string& device, int threads,
                           nb::handle callback) {
  return released([&] {
    return headway::TrainedModel(folder, {device, threads}, listener_of(callback));
  });
}

nb::tuple generate(headway::TrainedModel& model, const std::string& prompt, int64_t tokens,
                   double temperature, int64_t top_k, double top_p,
                   const std::vector<std::string>& stop, std::optional<uint64_t> seed,
                   nb::handle on_text) {
  // Another thread may keep the GIL for milliseconds, which is longer than a small model's token.
  auto heard = std::chrono::steady_clock::now();
  const auto pass_on = [&](std::string_view text) {
    const bool is_wanted = !on_text.is_none() && !text.empty();
    const auto now = std::chrono::steady_clock::now();
    if (!is_wanted && now - heard < std::chrono::milliseconds(100)) return;
    heard = now;
    const nb::gil_scoped_acquire held;
    hear_signals();
    if (is_wanted) on_text(text);
  };
  const headway::GeneratedText made = released([&] {
    return model.generate(prompt, {tokens, temperature, top_k, top_p, stop, seed}, pass_on);
  });
  return nb::make_tuple(made.text, made.tokens, made.finish_reason, made.seed);
}

std::vector<std::string> translate(headway::TrainedModel& model,
                                   const std::vector<std::string>& texts, int beam,
                                   double length_penalty, const std::string& source_prefix,
                                   nb::handle callback) {
  return released([&] {
    return model.translate(texts, {beam, length_penalty, source_prefix}, listener_of(callback));
  });
}

nb::tuple score(headway::TrainedModel& model, std::string_view text, nb::handle callback) {
  const auto [tokens, bytes, loss, perplexity, bits_per_byte] =
      released([&] { return model.score(text, listener_of(callback)); });
  return nb::make_tuple(tokens, bytes, loss, perplexity, bits_per_byte);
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
  nb::register_exception_translator(translate_exception);
  module.def("version", headway::version);
  module.def("run", run, any, any, any, any, or_none);
  module.def("load", load, any, any, any, or_none);
  nb::class_<headway::TrainedModel>(module, "Model")
      .def("kind", &headway::TrainedModel::kind)
      .def("context", &headway::TrainedModel::context)
      .def("generate", generate, any, any, any, any, any, any, or_none, or_none)
      .def("translate", translate, any, any, any, any, or_none)
      .def("score", score, any, or_none);
}
