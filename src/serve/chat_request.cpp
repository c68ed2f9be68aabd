// The messages of /v1/chat/completions, and its other fields.
#include <limits>

#include "serve/completion_request.h"

namespace headway::serve {
namespace {

constexpr size_t kMostMessages = 2048;

void refuse_tools(const Fields& fields, const std::string& name) {
  if (const Json* const given = fields.find(name); given != nullptr && *given != Json::array())
    refuse_field(name, "is not supported, as Headway does not call tools");
}

// A string, or a list of parts that are all text.
std::string read_content(const Fields& message) {
  std::string content;
  for (const Json* const part : message.each("content", kMostMessages)) {
    const bool is_text =
        part->contains("type") && part->at("type") == "text" && part->contains("text");
    const Json& text = is_text ? part->at("text") : *part;
    if (!text.is_string())
      refuse_field("content", "must be a string, or a list of parts of the type 'text'");
    if (!content.empty()) content += '\n';
    content += text.get<std::string>();
  }
  return content;
}

std::vector<ChatMessage> read_messages(const Fields& fields) {
  const Json* const list = fields.find("messages");
  if (list == nullptr || !list->is_array() || list->empty())
    refuse_field("messages", "is required, as a list of objects with a 'role' and a 'content'");
  std::vector<ChatMessage> messages;
  for (const Json* const one : fields.each("messages", kMostMessages)) {
    if (!one->is_object())
      refuse_field("messages", "must be objects with a 'role' and a 'content'");
    // A client may send a reply back just as it came.
    const Fields message(
        *one, {"role", "content", "name", "refusal", "annotations", "tool_calls", "parsed"});
    refuse_tools(message, "tool_calls");
    const std::string role = message.text("role").value_or("");
    if (role != "system" && role != "developer" && role != "user" && role != "assistant")
      refuse_field("role", "must be system, developer, user or assistant");
    if (role != "assistant" && message.find("content") == nullptr)
      refuse_field("content", "is required in a message");
    messages.push_back({role == "developer" ? "system" : role, read_content(message)});
  }
  return messages;
}

TemplateOptions read_template_options(const Json* given) {
  TemplateOptions options;
  if (given == nullptr) return options;
  for (const auto& [name, value] : given->items()) {
    if (!given->is_object() ||
        !(value.is_boolean() || value.is_string() || value.is_number_integer()))
      refuse_field("chat_template_kwargs",
                   "must be an object of booleans, whole numbers and strings");
    if (value.is_boolean()) options[name] = value.get<bool>();
    if (value.is_string()) options[name] = value.get<std::string>();
    if (value.is_number_integer()) options[name] = value.get<int64_t>();
  }
  return options;
}

}  // namespace

CompletionRequest read_chat_request(const Json& body, const Served& served) {
  // The last five change nothing here.
  const Fields fields(body, with_common_fields({"messages", "max_completion_tokens", "top_logprobs",
                                                "chat_template_kwargs", "tools", "tool_choice",
                                                "parallel_tool_calls", "store", "metadata",
                                                "prompt_cache_key", "safety_identifier"}));
  const Json* const choice = fields.find("tool_choice");
  if (choice != nullptr && *choice != "none" && *choice != "auto")
    refuse_tools(fields, "tool_choice");
  if (choice == nullptr || *choice != "none") refuse_tools(fields, "tools");

  CompletionRequest request = read_streaming(fields);
  request.is_chat = true;
  GenerateOptions options = read_common_options(fields, served);
  const std::optional<int64_t> alternatives = fields.integer("top_logprobs", 0, kMostAlternatives);
  if (fields.flag("logprobs")) options.alternatives = alternatives.value_or(0);
  if (alternatives > 0 && !options.alternatives)
    refuse_field("top_logprobs", "needs 'logprobs' to be true");

  const Model& model = served.model;
  std::vector<TokenId> chat =
      encode_chat(*model.chat, model.tokenizer, read_messages(fields),
                  read_template_options(fields.find("chat_template_kwargs")));
  const int64_t length = std::ssize(chat);
  if (length >= model.context) {
    throw Refusal(400, "context_length_exceeded",
                  fmt::format("'messages' have {} tokens, which leaves no room in the context of "
                              "{}; shorten them, or "
                              "start the server with a larger --context",
                              length, model.context),
                  "messages");
  }
  served.check_length("messages", length, model.context);
  const char* const limit =
      fields.find("max_completion_tokens") != nullptr ? "max_completion_tokens" : "max_tokens";
  ask_for_reply(model, std::move(chat),
                fields.integer(limit, 0, std::numeric_limits<int64_t>::max()), options);
  // Clients send a large number to mean no limit.
  options.tokens = std::min(options.tokens, served.options.generated_tokens);
  add_choices(fields, options, length, request);
  check_log_probabilities(request);
  return request;
}

}  // namespace headway::serve
