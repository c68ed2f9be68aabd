#include "data/chats.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/json.h"
#include "base/unicode.h"
#include "base/words.h"

namespace headway {
namespace {

using ChatFields = std::map<std::string, nlohmann::json>;  // by key_of their names
using FieldNames = std::initializer_list<const char*>;

constexpr FieldNames kTurnFields = {"messages", "conversations", "conversation"};
constexpr FieldNames kRequestFields = {"prompt", "instruction", "question"};
constexpr FieldNames kPassageFields = {"input", "context"};
constexpr FieldNames kReplyFields = {"completion", "output", "response", "answer"};

ChatFields fields_of(const nlohmann::json& object) {
  ChatFields fields;
  for (const auto& [name, value] : object.items()) fields.emplace(key_of(name), value);
  return fields;
}

// In a table, a list of messages is a cell of JSON.
ChatFields fields_of(const Record& record) {
  if (!record.json.empty()) return fields_of(nlohmann::json::parse(record.json));
  ChatFields fields;
  for (const Field& field : record.fields) fields.emplace(key_of(field.name), join(field.values));
  return fields;
}

// Null if it has none of them.
const nlohmann::json* first_of(const ChatFields& fields, FieldNames names) {
  const nlohmann::json* empty = nullptr;
  for (const char* name : names) {
    const auto found = fields.find(name);
    if (found == fields.end()) continue;
    if (!found->second.is_null() && found->second != Json("")) return &found->second;
    empty = &found->second;
  }
  return empty;
}

std::string content_of(const nlohmann::json* value) {
  if (value == nullptr || value->is_null()) return "";
  if (value->is_string()) return *value;
  if (value->is_primitive()) return value->dump();
  const auto is_text = [](const nlohmann::json& part) {
    return part.is_object() && part.contains("text") && part["text"].is_string();
  };
  if (!value->is_array() || !std::ranges::all_of(*value, is_text))
    refuse("a message has to be text, and this one is a JSON {}; write that as a string",
           value->type_name());
  std::string text;
  for (const nlohmann::json& part : *value) text += part["text"].get<std::string>();
  return text;
}

std::string role_named(const std::string& name) {
  const std::string key = key_of(name);
  if (key == "system" || key == "developer") return "system";
  if (key == "user" || key == "human") return "user";
  if (key == "assistant" || key == "gpt" || key == "chatgpt" || key == "model" || key == "bot")
    return "assistant";
  refuse(
      "a message's role is {:?}, and Headway knows only system, user (or human) and assistant (or "
      "gpt)",
      name);
}

// The list that a value is or holds, or else null.
nlohmann::json listed_turns(const nlohmann::json& value) {
  constexpr int64_t kDeepest = 8;
  const auto* const cell = value.get_ptr<const std::string*>();
  if (cell != nullptr && (!trim(*cell).starts_with('[') || measure_json(*cell).depth > kDeepest))
    return {};
  const nlohmann::json list =
      cell != nullptr ? nlohmann::json::parse(*cell, nullptr, false) : value;
  const auto is_turn = [](const nlohmann::json& one) {
    return one.is_object() && first_of(fields_of(one), {"role", "from"}) != nullptr;
  };
  return list.is_array() && std::ranges::all_of(list, is_turn) ? list : nlohmann::json();
}

void add_message(std::string role, std::string content, bool learned, Chat& chat) {
  chat.learned.push_back(learned && role == "assistant" && !trim(content).empty() &&
                         !chat.messages.empty());
  chat.messages.push_back({std::move(role), std::move(content)});
}

void add_turns(const nlohmann::json& turns, bool learned, Chat& chat) {
  for (const nlohmann::json& turn : turns) {
    const ChatFields fields = fields_of(turn);
    if (const auto* const calls = first_of(fields, {"tool_calls", "function_call"});
        calls != nullptr && !calls->empty())
      refuse("a message calls a tool, which Headway cannot learn; write the call in its content");
    const auto* const content = first_of(fields, {"content", "value"});
    if (content == nullptr) refuse("a message has no \"content\" or \"value\"");
    const auto* const weight = first_of(fields, {"weight"});
    add_message(role_named(content_of(first_of(fields, {"role", "from"}))), content_of(content),
                learned && (weight == nullptr || *weight != 0), chat);
  }
}

bool has_turns(const ChatFields& fields) {
  const auto* const turns = first_of(fields, kTurnFields);
  return turns != nullptr &&
         (turns->is_array()
              ? listed_turns(*turns).is_array()
              : turns->is_string() && trim(turns->get<std::string>()).starts_with("[{"));
}

bool has_request_and_reply(const ChatFields& fields) {
  return first_of(fields, kRequestFields) != nullptr && first_of(fields, kReplyFields) != nullptr;
}

Source open_chats(const std::string& path, const std::string& encoding) {
  TextFormat likely{{"system"}};
  for (const FieldNames names : {kTurnFields, kRequestFields, kPassageFields, kReplyFields})
    likely.fields.insert(likely.fields.end(), names.begin(), names.end());
  Source source = open_file(path, encoding);
  source.format = detect_format(source, Purpose::rows, likely);
  return source;
}

}  // namespace

ChatEvidence look_for_chats(const std::string& path, const std::string& encoding) {
  std::error_code unknown;
  if (!fs::is_regular_file(path, unknown)) return {};
  std::optional<ChatFields> first;
  try {
    read_records(
        open_chats(path, encoding),
        [&](const Record& record) {
          if (!first) first = fields_of(record);
        },
        Reading::sample);
  } catch (const InputError&) {
    // On purpose: whatever reads the file will name the fault.
  }
  if (!first) return {};
  return {
      has_turns(*first) || has_request_and_reply(*first), first->contains("text"),
      !has_turns(*first) && first_of(*first, {"question", "label", "labels", "class"}) != nullptr};
}

Chat chat_of(const Record& record) {
  const ChatFields fields = fields_of(record);
  Chat chat;
  if (const auto* const all = first_of(fields, kTurnFields);
      has_turns(fields) || (all != nullptr && !has_request_and_reply(fields))) {
    const nlohmann::json turns = listed_turns(*all);
    if (turns.is_null())
      refuse(
          R"(its messages are not a JSON list such as [{{"role": "user", "content": "Hi"}}], with double quotation marks)");
    add_turns(turns, true, chat);
  } else if (has_request_and_reply(fields)) {
    const nlohmann::json& request = *first_of(fields, kRequestFields);
    const nlohmann::json& reply = *first_of(fields, kReplyFields);
    if (const nlohmann::json turns = listed_turns(request); !turns.empty()) {
      add_turns(turns, false, chat);
    } else {
      std::vector parts = {content_of(&request), content_of(first_of(fields, kPassageFields))};
      std::erase_if(parts, [](const std::string& part) { return trim(part).empty(); });
      add_message("user", join(parts, "\n\n"), false, chat);
    }
    if (reply.is_array() && !listed_turns(reply).empty()) {
      add_turns(reply, true, chat);
    } else {
      add_message("assistant", content_of(&reply), true, chat);
    }
  } else {
    refuse(
        "a chat needs \"messages\", \"conversations\", \"prompt\" with \"completion\", or "
        "\"instruction\" with "
        "\"output\"; this record has {}",
        record.fields.empty() ? "no fields" : join(names_of(record)));
  }
  const std::string system = content_of(first_of(fields, {"system"}));
  if (!trim(system).empty() && !chat.messages.empty() && chat.messages[0].role != "system") {
    chat.messages.insert(chat.messages.begin(), {"system", system});
    chat.learned.insert(chat.learned.begin(), false);
  }
  return chat;
}

void read_chats(const std::string& path, const std::string& encoding,
                const std::function<void(const Chat&)>& take) {
  const Source source = open_chats(path, encoding);
  read_records(source, [&](const Record& record) {
    try {
      take(chat_of(record));
    } catch (const InputError& error) {
      refuse("{}, {}: {}", source.name, record.place, error.what());
    }
  });
}

}  // namespace headway
