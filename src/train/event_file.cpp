// The file is TFRecords of TensorFlow's Event messages.
#include "train/event_file.h"

#include <fmt/format.h>
#include <unistd.h>

#include <bit>
#include <chrono>
#include <nlohmann/json.hpp>

#include "base/protobuf.h"

namespace headway {
namespace {

using protobuf::bytes_field;
using protobuf::integer_field;
using protobuf::little_endian;

enum EventField { kWallTime = 1, kEventStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };

// CRC-32C, turned and offset as TFRecord has it.
std::string record_checksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) != 0 ? 0x82F63B78U : 0);
  }
  return little_endian<uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8U);
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// TensorBoard reads a folder's files in the order of their names.
File new_event_file(const fs::path& folder) {
  create_folder(folder);
  return File::append(folder / fmt::format("events.out.tfevents.{:.6f}.headway.{}",
                                           seconds_since_1970(), ::getpid()));
}

}  // namespace

EventFile::EventFile(const fs::path& folder, int64_t first_step) : file_(new_event_file(folder)) {
  write_event(0, bytes_field(kFileVersion, "brain.Event:2"));
  const std::string status_is_start = integer_field(1, 1);
  write_event(first_step, bytes_field(kSessionLog, status_is_start));
}

void EventFile::add(const std::string& json_line) {
  // A figure that is not finite makes the line unreadable, and has no place on a curve.
  const auto line = nlohmann::json::parse(json_line, nullptr, false);
  if (line.is_discarded()) return;
  std::string values;
  const auto add_value = [&](const std::string& tag, float value) {
    values += bytes_field(1, bytes_field(1, tag) + protobuf::float_field(2, value));
  };
  if (line.contains("loss")) {
    for (const std::string key : {"loss", "lr", "gradient_norm", "tokens"})
      add_value("train/" + key, line.at(key));
  }
  for (const auto& [key, value] : line.items()) {
    if (key.starts_with("valid_")) add_value("valid/" + key.substr(6), value);
    if (key != "gauges") continue;
    for (const auto& [name, gauge] : value.items()) add_value("gauges/" + name, gauge);
  }
  write_event(line.at("step"), bytes_field(kSummary, values));
}

void EventFile::write_event(int64_t step, const std::string& what) {
  const std::string event = protobuf::double_field(kWallTime, seconds_since_1970()) +
                            integer_field(kEventStep, step) + what;
  const std::string length = little_endian<uint64_t>(event.size());
  file_.write(length + record_checksum(length) + event + record_checksum(event));
}

}  // namespace headway
