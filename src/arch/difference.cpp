#include "arch/difference.h"

#include <algorithm>
#include <sstream>
#include <utility>

namespace headway {
namespace {

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

}  // namespace

std::string code_of(const Definition* definition) {
  if (definition == nullptr) return "";
  Definition bare = *definition;
  bare.comment.clear();
  return to_string(bare);
}

std::string difference(const Architecture& before, const Architecture& after) {
  std::string text;
  for (const Definition& definition : after.definitions) {
    const std::vector<std::string> old = lines_of(code_of(before.find(definition.name)));
    const std::vector<std::string> now = lines_of(code_of(&definition));
    if (old == now) continue;
    auto unseen = old.begin();
    std::string added;
    const auto catch_up = [&](auto until) {
      for (; unseen != until; ++unseen) text += "- " + *unseen + "\n";
      text += std::exchange(added, "");
    };
    for (const std::string& line : now) {
      const auto same = std::find(unseen, old.end(), line);
      if (same == old.end()) {
        added += "+ " + line + "\n";
        continue;
      }
      catch_up(same);
      text += "  " + *unseen++ + "\n";
    }
    catch_up(old.end());
  }
  return text;
}

}  // namespace headway
