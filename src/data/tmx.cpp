#include "data/tmx.h"

#include <expat.h>

#include <algorithm>
#include <exception>

#include "base/fail.h"
#include "base/unicode.h"
#include "base/words.h"

namespace headway {
namespace {

constexpr size_t kMostNamedLanguages = 50;

std::string language_key(std::string_view code) {
  return replace_all(lower_case(trim(code)), "_", "-");
}
std::string_view main_language(std::string_view key) { return key.substr(0, key.find('-')); }

std::string attribute_of(const XML_Char** attributes, std::string_view name) {
  for (; *attributes != nullptr; attributes += 2) {
    if (name == attributes[0]) return attributes[1];
  }
  return "";
}

class TmxReader {
 public:
  TmxReader(const Source& file, std::vector<std::string> languages, const TakePair& take)
      : file_(file), is_named_(!languages.empty()), languages_(std::move(languages)), take_(take) {
    std::ranges::transform(languages_, languages_.begin(), language_key);
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(
        parser_.get(),
        [](void* self, const XML_Char* name, const XML_Char** attributes) {
          guarded(self, &TmxReader::open, name, attributes);
        },
        [](void* self, const XML_Char* name) { guarded(self, &TmxReader::close, name); });
    XML_SetCharacterDataHandler(parser_.get(), [](void* self, const XML_Char* text, int length) {
      guarded(self, &TmxReader::add_text, std::string_view(text, length));
    });
  }

  std::vector<std::string> read() {
    read_pieces(file_, [&](std::string_view piece, int64_t /*line*/) { parse(piece, false); });
    parse({}, true);
    if (!has_pair_ && !met_.empty()) refuse_languages("no unit has both languages");
    return languages_;
  }

 private:
  struct Variant {
    std::string language;
    std::string text{};
  };

  // An exception must not pass through expat, which is C.
  template <typename Method, typename... Arguments>
  static void guarded(void* self, Method method, Arguments... arguments) {
    auto& reader = *static_cast<TmxReader*>(self);
    try {
      if (!reader.error_) (reader.*method)(arguments...);
    } catch (...) {
      reader.error_ = std::current_exception();
    }
  }

  void parse(std::string_view piece, bool is_last) {
    const XML_Status status =
        XML_Parse(parser_.get(), piece.data(), static_cast<int>(piece.size()), is_last ? 1 : 0);
    if (error_) std::rethrow_exception(error_);
    if (status == XML_STATUS_ERROR) {
      refuse("{}, line {}: this is not well-formed XML: {}", file_.name,
             XML_GetCurrentLineNumber(parser_.get()),
             XML_ErrorString(XML_GetErrorCode(parser_.get())));
    }
  }

  void open(std::string_view name, const XML_Char** attributes) {
    if (depth_in_segment_ > 0) {
      if (depth_in_segment_++ == 1) code_start_ = unit_.back().text.size();
    } else if (name == "header") {
      source_language_ = language_key(attribute_of(attributes, "srclang"));
    } else if (name == "tu") {
      unit_.clear();
      line_ = static_cast<int64_t>(XML_GetCurrentLineNumber(parser_.get()));
    } else if (name == "tuv") {
      const std::string language = attribute_of(attributes, "xml:lang");
      unit_.push_back(
          {language_key(language.empty() ? attribute_of(attributes, "lang") : language)});
      if (met_.size() < kMostNamedLanguages) met_.insert(unit_.back().language);
    } else if (name == "seg" && !unit_.empty()) {
      depth_in_segment_ = 1;
    }
  }

  void add_text(std::string_view text) {
    if (depth_in_segment_ == 0) return;
    for (const char byte : text) unit_.back().text += byte == '\n' || byte == '\r' ? ' ' : byte;
  }

  void close(std::string_view name) {
    if (depth_in_segment_ > 0) {
      // RTF's codes, such as {\b, would be learned as words.
      std::string& text = unit_.back().text;
      if (--depth_in_segment_ == 1 && name != "hi" &&
          (text.substr(code_start_) == "}" || text.find('\\', code_start_) != std::string::npos))
        text.resize(code_start_);
    } else if (name == "tu") {
      if (!is_named_) settle_languages();
      const TextPair pair{text_in(0), text_in(1), line_};
      has_pair_ = has_pair_ || (!pair.source.empty() && !pair.target.empty());
      take_(pair);
    }
  }

  void settle_languages() {
    if (languages_.empty() && unit_.size() > 1) {
      const auto is_source = [&](const Variant& one) {
        return main_language(one.language) == main_language(source_language_);
      };
      const bool swaps =
          unit_[0].language != source_language_ &&
          (unit_[1].language == source_language_ || (is_source(unit_[1]) && !is_source(unit_[0])));
      languages_ = {unit_[swaps ? 1 : 0].language, unit_[swaps ? 0 : 1].language};
    }
    const auto is_third = [&](const Variant& one) {
      return std::ranges::count(languages_, main_language(one.language), main_language) == 0;
    };
    if (!languages_.empty() && std::ranges::any_of(unit_, is_third))
      refuse_languages("it has more than two languages");
  }

  [[nodiscard]] std::string text_in(size_t side) const {
    if (languages_.empty()) return "";
    const std::string& wanted = languages_[side];
    auto found = std::ranges::find(unit_, wanted, &Variant::language);
    if (found == unit_.end()) {
      found = std::ranges::find_if(unit_, [&](const Variant& one) {
        return main_language(one.language) == (is_named_ ? wanted : main_language(wanted)) &&
               one.language != languages_[1 - side];
      });
    }
    return found == unit_.end() ? "" : found->text;
  }

  [[noreturn]] void refuse_languages(std::string_view why) const {
    refuse(
        "{}: {}; give --text-field twice, for the source's and the target's. The languages are {}",
        file_.name, why, join({met_.begin(), met_.end()}));
  }

  const Source& file_;
  bool is_named_;
  std::vector<std::string> languages_;
  const TakePair& take_;
  // The reader has turned the file into UTF-8, whatever it says of itself.
  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser_{XML_ParserCreate("UTF-8"),
                                                                  XML_ParserFree};
  std::exception_ptr error_;
  std::string source_language_;
  std::set<std::string> met_;
  bool has_pair_ = false;
  std::vector<Variant> unit_;
  int64_t line_ = 0;
  int64_t depth_in_segment_ = 0;
  size_t code_start_ = 0;
};

}  // namespace

bool is_tmx(const Source& file) {
  constexpr size_t kSniffedBytes = 4096;
  std::string start;
  read_pieces(
      file,
      [&](std::string_view piece, int64_t /*line*/) {
        if (start.size() < kSniffedBytes) start += piece;
      },
      Reading::sample);
  return trim(start).starts_with('<') && start.find("<tmx") != std::string::npos;
}

std::vector<std::string> read_tmx(const Source& file, std::vector<std::string> languages,
                                  const TakePair& take) {
  if (!languages.empty() && languages.size() != 2)
    refuse("give --text-field twice: for the source's language, then for the target's");
  return TmxReader(file, std::move(languages), take).read();
}

}  // namespace headway
