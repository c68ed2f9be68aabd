// The fields of a request's JSON body. Whatever is wrong with one is refused by its name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace headway::serve {

// Valid UTF-8, whatever bytes its strings hold.
std::string to_text(const Json& value);

// Throws unless it is a JSON object.
Json parse_body(const std::string& body);

[[noreturn]] void refuse_field(const std::string& name, const std::string& why);

// A field that is null counts as absent.
class Fields {
 public:
  // Keeps a reference. Refuses a field that is not `known`, so that a misspelling is not lost.
  Fields(const Json& object, const std::vector<std::string>& known);

  [[nodiscard]] const Json* find(const std::string& name) const;
  [[nodiscard]] std::optional<int64_t> integer(const std::string& name, int64_t lowest,
                                               int64_t highest) const;
  [[nodiscard]] std::optional<double> real(const std::string& name, double lowest,
                                           double highest) const;
  [[nodiscard]] bool flag(const std::string& name) const;
  [[nodiscard]] std::optional<std::string> text(const std::string& name) const;
  // The members of a list, or else the value alone.
  [[nodiscard]] std::vector<const Json*> each(const std::string& name, size_t most) const;
  [[nodiscard]] std::vector<std::string> texts(const std::string& name, size_t most) const;

 private:
  const Json& object_;
};

}  // namespace headway::serve
