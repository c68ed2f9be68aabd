// Ollama's description of a model, whose template is in Go's language.
#include "base/fail.h"
#include "base/json.h"
#include "model/formats/gguf.h"

namespace headway::formats {
namespace {

// As an action, so that nothing in the text can be taken for one, or end the Modelfile's quotation.
std::string go_text(const std::string& text) {
  return text.empty() ? "" : "{{ " + json_text(Json(text)) + " }}";
}

// What the template writes before, between and after messages of these roles. Nothing if it
// refuses them or changes them.
std::optional<std::vector<std::string>> texts_around(const Model& model,
                                                     const std::vector<std::string>& roles) {
  const ChatTemplate& chat = model.chat.value();
  std::vector<ChatMessage> messages(roles.size());
  for (size_t i = 0; i < roles.size(); ++i)
    messages[i] = {roles[i], fmt::format("\uE000{}\uE001", i)};
  std::string rest;
  try {
    rest = render_chat(chat, messages).bytes;
  } catch (const InputError&) {
    return std::nullopt;
  }
  // Ollama adds that itself.
  if (const auto start = chat.tokens.find("bos_token"); start != chat.tokens.end() &&
                                                        model.tokenizer.start_of_text() >= 0 &&
                                                        rest.starts_with(start->second))
    rest.erase(0, start->second.size());
  std::vector<std::string> texts;
  for (const ChatMessage& message : messages) {
    const size_t at = rest.find(message.content);
    if (at == std::string::npos) return std::nullopt;
    texts.push_back(rest.substr(0, at));
    rest.erase(0, at + message.content.size());
  }
  texts.push_back(rest);
  return texts;
}

// For chats in which the user and the assistant take turns. Empty if the model's is not so regular.
std::string go_template(const Model& model) {
  const auto plain = texts_around(model, {"user", "assistant", "user"});
  const auto with_system = texts_around(model, {"system", "user"});
  if (!plain || plain->at(1) != plain->at(3)) return "";
  std::string opening = go_text(plain->at(0));
  if (with_system) {
    opening = fmt::format("{{{{ if .System }}}}{}{{{{ .System }}}}{}{{{{ else }}}}{}{{{{ end }}}}",
                          go_text(with_system->at(0)), go_text(with_system->at(1)), opening);
  }
  return opening + R"({{ range .Messages }}{{ if eq .Role "user" }}{{ .Content }})" +
         go_text(plain->at(1)) + R"({{ else if eq .Role "assistant" }}{{ .Content }})" +
         go_text(plain->at(2)) + "{{ end }}{{ end }}";
}

}  // namespace

std::string modelfile_source(const std::string& gguf_name) {
  if (gguf_name.find_first_of("\"\r\n") != std::string::npos)
    refuse(
        "a Modelfile cannot name a file with a quotation mark or a line end; choose another --out");
  return fmt::format("FROM {0}./{1}{0}\n", gguf_name.find(' ') == std::string::npos ? "" : "\"",
                     gguf_name);
}

std::string modelfile_of(const Model& model, const std::string& gguf_name, Logger& logger) {
  std::string text = modelfile_source(gguf_name);
  if (model.chat) {
    const std::string translated = go_template(model);
    if (translated.empty()) {
      logger.note("note",
                  "the chat template cannot be put in Go's language, so the Modelfile leaves "
                  "Ollama to read the GGUF's");
    } else {
      text += fmt::format("TEMPLATE \"\"\"{}\"\"\"\n", translated);
    }
  }
  const GenerationDefaults& own = model.generation;
  // Ollama's own default penalty would make it write other text than Headway does.
  text += fmt::format("PARAMETER num_ctx {}\nPARAMETER repeat_penalty {}\n", model.context,
                      own.repetition_penalty.value_or(1));
  const auto set = [&](const char* name, const auto& value) {
    if (value) text += fmt::format("PARAMETER {} {}\n", name, *value);
  };
  set("temperature", own.temperature);
  set("top_k", own.top_k);
  set("top_p", own.top_p);
  set("min_p", own.min_p);
  for (const std::string& stop : own.stops) {
    if (stop.find('"') == std::string::npos) text += fmt::format("PARAMETER stop \"{}\"\n", stop);
  }
  return text;
}

}  // namespace headway::formats
