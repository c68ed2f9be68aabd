#include "serve/message.h"

#include "serve/fields.h"

namespace headway::serve {

Reply error_reply(const std::exception& error) {
  const auto* const refusal = dynamic_cast<const Refusal*>(&error);
  const bool is_input = dynamic_cast<const InputError*>(&error) != nullptr;
  const int status = refusal != nullptr ? refusal->status : is_input ? 400 : 500;
  Json described = {{"message", error.what()},
                    {"type", status < 500 ? "invalid_request_error" : "server_error"},
                    {"param", nullptr},
                    {"code", is_input ? "invalid_value" : "failed"}};
  if (refusal != nullptr) described["code"] = refusal->code;
  if (refusal != nullptr && !refusal->field.empty()) described["param"] = refusal->field;
  Reply reply{.body = to_text({{"error", described}}), .status = status};
  if (status == 401) reply.headers["WWW-Authenticate"] = "Bearer";
  if (status == 503) reply.headers["Retry-After"] = "1";
  return reply;
}

}  // namespace headway::serve
