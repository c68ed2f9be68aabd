// The replies of /v1/completions and /v1/chat/completions, whole or as server-sent events.
#include <ctime>
#include <random>

#include "base/unicode.h"
#include "serve/completion_request.h"

namespace headway::serve {
namespace {

constexpr int64_t kUsualPromptRows = 8;
constexpr std::string_view kChatRoute = "/v1/chat/completions";

int64_t count_characters(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](char c) { return (c & 0xC0) != 0x80; });
}

// A token that is not whole characters is spelt as OpenAI spells it: bytes:\xe2\x80.
std::string spelling_of(const std::string& bytes) {
  if (valid_utf8_length(bytes) == bytes.size()) return bytes;
  std::string spelt = "bytes:";
  for (const char byte : bytes) spelt += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return spelt;
}

// Moves `offset` past the tokens.
Json log_probabilities_json(const std::vector<ScoredToken>& tokens, int64_t& offset) {
  Json all = {{"tokens", Json::array()},
              {"token_logprobs", Json::array()},
              {"top_logprobs", Json::array()},
              {"text_offset", Json::array()}};
  for (const auto& [own, likeliest] : tokens) {
    Json top;
    for (const TokenProbability& other : likeliest)
      top.emplace(spelling_of(other.bytes), other.log_probability);
    if (!std::isnan(own.log_probability)) top[spelling_of(own.bytes)] = own.log_probability;
    all["tokens"].push_back(spelling_of(own.bytes));
    all["token_logprobs"].push_back(own.log_probability);
    all["top_logprobs"].push_back(std::move(top));
    all["text_offset"].push_back(std::exchange(offset, offset + count_characters(own.bytes)));
  }
  return all;
}

Json chat_log_probabilities_json(const std::vector<ScoredToken>& tokens) {
  const auto entry_of = [](const TokenProbability& token) {
    return Json{{"token", spelling_of(token.bytes)},
                {"logprob", token.log_probability},
                {"bytes", std::vector<uint8_t>(token.bytes.begin(), token.bytes.end())}};
  };
  Json content = Json::array();
  for (const auto& [own, likeliest] : tokens) {
    Json entry = entry_of(own);
    entry["top_logprobs"] = Json::array();
    for (const TokenProbability& other : likeliest)
      entry["top_logprobs"].push_back(entry_of(other));
    content.push_back(std::move(entry));
  }
  return Json::object({{"content", std::move(content)}});
}

// One request, from its place in the queue to its last byte.
class Completion {
 public:
  Completion(CompletionRequest request, PromptQueue& queue, const std::string& model,
             std::function<bool()> is_gone)
      : request_(std::move(request)),
        ticket_(queue, std::move(request_.choices)),
        is_gone_(std::move(is_gone)),
        unfinished_(ticket_.inputs().size()),
        has_begun_(unfinished_) {
    std::random_device random;
    heading_ = {{"id", fmt::format("{}cmpl-{:08x}{:08x}", request_.is_chat ? "chat" : "", random(),
                                   random())},
                {"object", !request_.is_chat  ? "text_completion"
                           : request_.streams ? "chat.completion.chunk"
                                              : "chat.completion"},
                {"created", std::time(nullptr)},
                {"model", model}};
    for (const Prompt& prompt : ticket_.inputs()) {
      const std::string& text = prompt.options.prompt;
      unsent_.push_back({request_.echoes ? text : ""});
      offsets_.push_back(request_.echoes ? 0 : count_characters(text));
    }
  }

  std::string whole() {
    while (unfinished_ > 0) gather();
    Json reply = heading_;
    for (size_t i = 0; i < unsent_.size(); ++i) reply["choices"].push_back(send_choice(i));
    reply["usage"] = usage();
    return to_text(reply);
  }

  // Empty after the last.
  std::string next_events() {
    std::string events;
    const auto add = [&](const std::string& data) { events += "data: " + data + "\n\n"; };
    try {
      while (events.empty() && unfinished_ > 0) {
        gather();
        for (size_t i = 0; i < unsent_.size(); ++i) {
          const Increment& fresh = unsent_[i];
          if (fresh.text.empty() && fresh.scored.empty() && fresh.finish_reason.empty()) continue;
          Json chunk = heading_;
          chunk["choices"].push_back(send_choice(i));
          add(to_text(chunk));
        }
        if (unfinished_ > 0) continue;
        Json last = heading_;
        last.update({{"choices", Json::array()}, {"usage", usage()}});
        if (request_.streams_usage) add(to_text(last));
        add("[DONE]");
      }
    } catch (const std::exception& error) {
      // The status has been sent, so this is all that can tell of it.
      add(error_reply(error).body);
      unfinished_ = 0;
    }
    return events;
  }

 private:
  void gather() {
    for (auto& [number, added] : ticket_.wait(is_gone_)) {
      Increment& sum = unsent_[number];
      sum.text += added.text;
      std::ranges::move(added.scored, std::back_inserter(sum.scored));
      sum.finish_reason = added.finish_reason;
      generated_ += added.tokens;
      unfinished_ -= added.finish_reason.empty() ? 0 : 1;
    }
  }

  Json send_choice(size_t number) {
    const Increment fresh = std::exchange(unsent_[number], {});
    Json choice = Json::object({{"index", number}});
    if (request_.is_chat) {
      Json& message = choice[request_.streams ? "delta" : "message"];
      if (!has_begun_[number]) message["role"] = "assistant";
      message["content"] = fresh.text;
      has_begun_[number] = true;
    } else {
      choice["text"] = fresh.text;
    }
    choice.update({{"logprobs", nullptr}, {"finish_reason", nullptr}});
    if (ticket_.inputs()[number].options.alternatives) {
      choice["logprobs"] = request_.is_chat
                               ? chat_log_probabilities_json(fresh.scored)
                               : log_probabilities_json(fresh.scored, offsets_[number]);
    }
    if (!fresh.finish_reason.empty())
      choice["finish_reason"] = fresh.finish_reason == "length" ? "length" : "stop";
    return choice;
  }

  [[nodiscard]] Json usage() const {
    return {{"prompt_tokens", request_.prompt_tokens},
            {"completion_tokens", generated_},
            {"total_tokens", request_.prompt_tokens + generated_}};
  }

  CompletionRequest request_;  // its choices are the ticket's
  PromptQueue::Ticket ticket_;
  std::function<bool()> is_gone_;
  size_t unfinished_;
  std::vector<bool> has_begun_;  // these three are by choice
  std::vector<Increment> unsent_;
  std::vector<int64_t> offsets_;
  Json heading_;
  int64_t generated_ = 0;
};

class CompletionService final : public Service {
 public:
  explicit CompletionService(const Served& served)
      : served_(served),
        queue_(served.options.queue, served.options.batch.value_or(kUsualPromptRows)),
        generator_(served.model, served.weights, served.options.batch.value_or(kUsualPromptRows)) {}

  [[nodiscard]] const char* route() const override { return "/v1/completions"; }

  [[nodiscard]] bool answers(const std::string& path) const override {
    return path == route() || (path == kChatRoute && served_.model.chat);
  }

  Reply answer(const Json& body, const Request& request) override {
    CompletionRequest read = request.path == kChatRoute ? read_chat_request(body, served_)
                                                        : read_completion_request(body, served_);
    const bool streams = read.streams;
    const auto completion =
        std::make_shared<Completion>(std::move(read), queue_, served_.name, request.is_gone);
    if (!streams) return {completion->whole()};
    return {.type = "text/event-stream",
            .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
            .more = [completion] { return completion->next_events(); }};
  }

  void work() override { continue_prompts(queue_, generator_); }
  void close() override { queue_.close(); }
  [[nodiscard]] Load load() const override { return queue_.load(); }

 private:
  const Served& served_;
  PromptQueue queue_;
  Generator generator_;
};

}  // namespace

std::unique_ptr<Service> make_completion_service(const Served& served) {
  return std::make_unique<CompletionService>(served);
}

}  // namespace headway::serve
