// The commands that have a language model write.
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <deque>

#include "app/generating.h"
#include "base/fail.h"
#include "base/unicode.h"
#include "cli/commands.h"
#include "cli/observer.h"
#include "data/line_stream.h"
#include "data/reader.h"
#include "decode/grammar/json_schema.h"

namespace headway::cli {
namespace {

std::optional<std::string> prompt_in(const GenerateFlags& flags) {
  return flags.prompt_file.empty() ? flags.prompt : read_prompt(flags.prompt_file);
}

GenerateSettings settings_with_schema(const GenerateFlags& flags) {
  GenerateSettings settings = flags.settings;
  if (flags.schema_file.empty()) return settings;
  settings.schema = to_utf8(read_file(flags.schema_file, kLongestSchema), flags.schema_file);
  if (settings.schema.empty()) refuse("{} is empty, and not a JSON schema", flags.schema_file);
  return settings;
}

// While it lives, Ctrl-C ends a reply and not the program.
class ReplyObserver final : public ConsoleObserver {
 public:
  struct Stopped : std::exception {};

  explicit ReplyObserver(bool is_stoppable) {
    stops = false;
    if (is_stoppable) earlier_ = std::signal(SIGINT, [](int /*number*/) { stops = true; });
  }
  ReplyObserver(const ReplyObserver&) = delete;
  ReplyObserver& operator=(const ReplyObserver&) = delete;
  ~ReplyObserver() override {
    if (earlier_ != nullptr) std::signal(SIGINT, earlier_);
  }

  void progressed(const char* /*activity*/, std::optional<double> /*done*/) override {
    if (stops) throw Stopped();
  }

 private:
  static inline std::atomic<bool> stops = false;
  void (*earlier_)(int) = nullptr;
};

// Prints the reply, and gives as much of it as was written.
std::string reply_to(const std::vector<ChatMessage>& messages, app::LoadedModel& model,
                     const GenerateSettings& settings, bool json, bool is_stoppable) {
  ReplyObserver observer(is_stoppable);
  std::string text;
  const auto show = [&](std::string_view piece) {
    text += piece;
    if (!json) print_result(piece);
  };
  try {
    const GeneratedText made = app::chat(model, messages, settings, show, observer);
    print_result(json ? made.json : text.ends_with('\n') ? "" : "\n");
    if (made.finish_reason == "length" && !settings.tokens)
      print_note("note", fmt::format("the reply was cut off after {} tokens", made.tokens));
  } catch (const ReplyObserver::Stopped&) {
    print_cue("\n");
  }
  return text;
}

}  // namespace

int run_generate(const GenerateFlags& flags, const GeneralFlags& general) {
  ConsoleObserver observer;
  app::LoadedModel model(flags.model, general.device, observer, flags.set, flags.context);
  const GenerateSettings settings = settings_with_schema(flags);
  const std::string prompt = prompt_in(flags).value_or("");
  // JSON stands alone, so that another program can read it.
  const std::string echo = settings.schema.empty() ? prompt : "";
  std::string unshown = echo;
  const auto show = [&](std::string_view text) {
    if (!general.json) print_result(std::exchange(unshown, "").append(text));
  };
  const GeneratedText made = app::generate(model, prompt, settings, show, observer);
  if (general.json) {
    print_result(made.json);
  } else if (!(echo + made.text).ends_with('\n')) {
    print_result("\n");
  }
  return 0;
}

int run_chat(const GenerateFlags& flags, const GeneralFlags& general) {
  ConsoleObserver observer;
  app::LoadedModel model(flags.model, general.device, observer, flags.set, flags.context);
  const GenerateSettings settings = settings_with_schema(flags);
  app::check_chat(model, settings);
  std::vector<ChatMessage> messages;
  if (flags.system) messages.push_back({"system", *flags.system});
  if (const std::optional<std::string> prompt = prompt_in(flags)) {
    messages.push_back({"user", *prompt});
    reply_to(messages, model, settings, general.json, false);
    return 0;
  }

  const bool is_typed = ::isatty(STDIN_FILENO) != 0;
  model.generator(observer);
  if (is_typed)
    print_cue("Type a message. /new starts again, Ctrl-C stops a reply, and Ctrl-D leaves.\n");
  LineStream input(File::standard_input());
  std::deque<std::string> lines;
  while (true) {
    if (is_typed) print_cue("\n> ");
    if (lines.empty()) std::ranges::move(input.next(1), std::back_inserter(lines));
    if (lines.empty()) break;
    const std::string line = std::move(lines.front());
    lines.pop_front();
    if (line.find_first_not_of(" \t") == std::string::npos) continue;
    if (is_typed && line == "/new") {
      messages.resize(flags.system ? 1 : 0);
      continue;
    }
    messages.push_back({"user", line});
    try {
      std::string reply = reply_to(messages, model, settings, general.json, is_typed);
      messages.push_back({"assistant", std::move(reply)});
    } catch (const InputError& error) {
      // One message that is too long should not cost the whole chat.
      if (!is_typed) throw;
      print_error(error.what());
      messages.pop_back();
    }
  }
  if (is_typed) print_cue("\n");
  return 0;
}

}  // namespace headway::cli
