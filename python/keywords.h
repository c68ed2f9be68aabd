// Python's keyword arguments, read into the fields of the library's settings.
#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <concepts>
#include <utility>

#include "headway/headway.h"

namespace headway::python {

namespace nb = nanobind;

// Its values are as `plain` in _keywords.py makes them: bytes, numbers, True, and lists of those.
class Keywords {
 public:
  explicit Keywords(nb::dict given) : given_(std::move(given)) {}

  // Leaves the field alone if the keyword is absent.
  template <typename Field>
  Keywords& take(const char* name, Field& field) {
    name_ = name;
    if (given_.contains(name)) read(given_.attr("pop")(name), field);
    return *this;
  }

  // A keyword for each training setting. Each may also be text, such as time="5m".
  Keywords& take(TrainSettings& settings) {
#define HEADWAY_SETTING(type, name, ...) take_setting(#name, settings, settings.name);
#include "headway/settings.def"
    return *this;
  }

  Keywords& take(ColumnOptions& columns, bool with_truths) {
    take("task", columns.task).take("text", columns.texts).take("choice", columns.choices);
    take("encoding", columns.encoding);
    return with_truths ? take("label", columns.label).take("answer", columns.answer) : *this;
  }

  Keywords& take_duration(const char* name, std::optional<double>& seconds) {
    if (!has_text(name)) return take(name, seconds);
    std::string text;
    TrainSettings parsed;
    take(name, text);
    parse_setting(parsed, "time", text);
    seconds = parsed.time;
    return *this;
  }

  // Throws if any has not been taken.
  void finish(const std::string& function) {
    if (given_.size() == 0) return;
    name_ = nb::str(given_.keys()[0]).c_str();
    throw InputError(function + "() has no keyword " + name_ + " (" + flag() + ")");
  }

 private:
  [[nodiscard]] bool has_text(const char* name) const {
    return given_.contains(name) && nb::isinstance<nb::bytes>(given_[name]);
  }

  template <typename Type>
  void take_setting(const char* name, TrainSettings& settings, std::optional<Type>& field) {
    std::string text;
    if (!has_text(name)) {
      take(name, field);
    } else {
      take(name, text);
      parse_setting(settings, name, text);
    }
  }

  [[nodiscard]] std::string flag() const {
    std::string dashed = "--" + name_;
    std::ranges::replace(dashed, '_', '-');
    return dashed;
  }

  [[noreturn]] void refuse(const char* wanted, nb::handle value) const {
    const std::string shown = nb::repr(value).c_str();
    throw InputError(flag() + " must be " + wanted + ", not " +
                     shown.substr(nb::isinstance<nb::bytes>(value) ? 1 : 0));
  }

  // A number may stand for a name, as that of a column does.
  void read(nb::handle value, std::string& text) const {
    if (nb::bytes bytes; nb::try_cast(value, bytes)) {
      text.assign(bytes.c_str(), bytes.size());
    } else if (PyLong_CheckExact(value.ptr()) != 0) {
      text = nb::str(value).c_str();
    } else {
      refuse("one string or path", value);
    }
  }
  void read(nb::handle value, std::filesystem::path& path) const {
    std::string text;
    read(value, text);
    path = text;
  }
  template <typename Number>
  requires std::is_arithmetic_v<Number>
  void read(nb::handle value, Number& number) const {
    constexpr bool kIsFlag = std::same_as<Number, bool>;
    if (nb::isinstance<nb::bool_>(value) == kIsFlag && nb::try_cast(value, number)) return;
    refuse(kIsFlag                 ? "True or False"
           : std::integral<Number> ? "a whole number within its limits"
                                   : "a number",
           value);
  }
  template <typename Type>
  void read(nb::handle value, std::optional<Type>& field) const {
    read(value, field.emplace());
  }
  // One value stands for a list of one.
  template <typename Type>
  void read(nb::handle value, std::vector<Type>& list) const {
    if (!nb::isinstance<nb::list>(value)) return read(value, list.emplace_back());
    for (const nb::handle item : value) read(item, list.emplace_back());
  }

  nb::dict given_;
  std::string name_;  // of the one being read
};

}  // namespace headway::python
