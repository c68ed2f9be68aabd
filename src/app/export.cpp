#include "app/export.h"

#include <algorithm>

#include "app/checks.h"
#include "app/device.h"
#include "app/import.h"
#include "base/atomic_folder.h"
#include "base/json.h"
#include "model/formats/gguf.h"
#include "model/formats/hub_folder.h"
#include "model/formats/peft.h"
#include "train/run_folder.h"

namespace headway::app {
namespace {

using ExportedFiles = std::vector<fs::path>;

[[noreturn]] void refuse_existing(const fs::path& path) {
  refuse("{} exists already; choose another --out, or replace it with --overwrite", path.string());
}

bool file_starts_with(const fs::path& path, std::string_view start) {
  if (!fs::is_regular_file(path)) return false;
  std::string found(start.size(), '\0');
  return File::open(path).read_at(0, found.data(), found.size()) == start.size() && found == start;
}

// Only a folder that holds nothing but such an export is ever replaced.
void check_folder(const ExportSettings& settings, std::span<const char* const> names) {
  const fs::path& out = settings.out;
  if (!fs::exists(out)) return;
  if (!fs::is_directory(out))
    refuse("{} is a file, and this format is a folder; choose another --out", out.string());
  if (holds_own_model(out))
    refuse("{} holds a model of Headway's, which would be lost; choose another --out",
           out.string());
  for (const fs::directory_entry& entry : fs::directory_iterator(out)) {
    const std::string name = entry.path().filename();
    if (std::ranges::count(names, name) == 0 || !entry.is_regular_file())
      refuse("{} holds {}, which is no part of such an export; choose another --out", out.string(),
             name);
  }
  if (!settings.overwrite && !fs::is_empty(out)) refuse_existing(out);
}

ExportedFiles export_as_folder(const ExportSettings& settings, std::span<const char* const> names,
                               const std::function<void(const fs::path&)>& write) {
  check_folder(settings, names);
  AtomicFolder folder(settings.out);
  write(folder.path());
  folder.commit();
  ExportedFiles files;
  for (const char* name : names) {
    if (fs::exists(settings.out / name)) files.push_back(settings.out / name);
  }
  return files;
}

// Another model's, or a user's own, is left alone.
fs::path place_for_modelfile(const ExportSettings& settings) {
  const std::string name = settings.out.filename();
  const std::string source = formats::modelfile_source(name);
  fs::path path;
  for (const std::string& own : {std::string("Modelfile"), name + ".Modelfile"}) {
    path = settings.out.parent_path() / own;
    if (!fs::exists(path)) return path;
    if (!file_starts_with(path, source)) continue;
    if (!settings.overwrite) refuse_existing(path);
    return path;
  }
  refuse("{} is not the Modelfile of this GGUF; choose another --out", path.string());
}

ExportedFiles export_as_gguf(const ExportSettings& settings, const formats::Gguf& gguf,
                             const Model& model, Logger& logger) {
  const fs::path& out = settings.out;
  if (fs::is_directory(out) || !out.has_filename())
    refuse("{} is a folder, and a GGUF is a file; name one, such as model.gguf", out.string());
  if (fs::exists(out) && !file_starts_with(out, "GGUF"))
    refuse("{} is not a GGUF, and would be lost; choose another --out", out.string());
  if (fs::exists(out) && !settings.overwrite) refuse_existing(out);
  const fs::path modelfile = place_for_modelfile(settings);
  if (modelfile == out)
    refuse("that is the name of the file that goes beside the GGUF; choose another --out");
  const fs::path folder = fs::absolute(out).parent_path();
  create_folder(folder);
  remove_abandoned_files(folder);
  AtomicFile weights(out);
  AtomicFile description(modelfile);
  description.write(formats::modelfile_of(model, out.filename(), logger));
  formats::write_gguf_file(weights, gguf.keys, gguf.tensors);
  weights.commit();
  description.commit();
  return {out, modelfile};
}

// `work` throws with the part of the model that the format lacks.
template <typename Work>
auto expressing(const ExportSettings& settings, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    refuse("{} cannot be exported as {}: {}", settings.model.string(), settings.format,
           error.what());
  }
}

}  // namespace

ExportSummary export_folder(const ExportSettings& settings, Logger& logger) {
  if (settings.out.empty() || settings.format.empty()) refuse("--format and --out are required");
  check_choice("--format", settings.format, {"hf", "peft", "gguf"});
  const std::optional<Storage> storage = storage_named(settings.weights);
  if (storage && is_quantised(*storage) && settings.format != "gguf")
    refuse("--weights {} is for --format gguf", settings.weights);
  if (storage && storage != Storage::f32 && settings.format == "peft")
    refuse("an adapter is written in float32; leave out --weights");
  const StoredModel stored = open_for_inference(settings.model);
  note_if_unfinished(settings.model, logger);
  const Adapter& adapter = stored.model.architecture.adapter;
  if (settings.format == "peft" && !adapter)
    refuse("{} has no adapter, as it was not trained with --lora; use --format hf",
           settings.model.string());
  const auto exported = expressing(settings, [&] { return formats::Exported(stored, adopt_kind); });

  ExportedFiles files;
  if (settings.format == "gguf") {
    const std::string name = settings.out.stem();
    files = export_as_gguf(
        settings, expressing(settings, [&] { return gguf_of(exported, name, storage, logger); }),
        stored.model, logger);
  } else if (settings.format == "hf") {
    files = export_as_folder(settings, formats::kHubFiles, [&](const fs::path& folder) {
      expressing(settings, [&] { write_hub_folder(exported, folder, storage); });
    });
  } else {
    files = export_as_folder(settings, std::array{formats::kPeftConfig, formats::kPeftWeights},
                             [&](const fs::path& folder) {
                               expressing(settings, [&] { write_peft_folder(exported, folder); });
                             });
    if (adapter.base.empty())
      logger.note(
          "note",
          "the adapter is for a model that was trained here, so export that too, with --format hf");
  }
  int64_t bytes = 0;
  for (const fs::path& file : files) bytes += static_cast<int64_t>(fs::file_size(file));
  return {files, bytes,
          json_line({{"format", settings.format},
                     {"model_type", exported.counterpart.family.type},
                     {"bytes", bytes},
                     {"files", std::vector<std::string>(files.begin(), files.end())},
                     {"out", settings.out.string()}})};
}

}  // namespace headway::app
