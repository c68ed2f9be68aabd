// The file is TFRecords of TensorFlow's Event messages. The few fields that a curve needs are
// encoded here, as protobuf would be a large dependency.
#include "train/event_file.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <chrono>
#include <nlohmann/json.hpp>

namespace headway {
namespace {

enum WireType { kVarint = 0, kEightBytes = 1, kWithLength = 2, kFourBytes = 5 };
enum EventField { kWallTime = 1, kEventStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 128; number >>= 7U) bytes += static_cast<char>(number | 128U);
  return bytes + static_cast<char>(number);
}

template <typename Number>
std::string little_endian(Number number) {
  return std::string(bytes_of(std::array{number}));
}

std::string wire_field(int number, WireType type, const std::string& bytes) {
  return varint(8 * number + type) + (type == kWithLength ? varint(bytes.size()) : "") + bytes;
}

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
  write_event(0, wire_field(kFileVersion, kWithLength, "brain.Event:2"));
  const std::string status_is_start = wire_field(1, kVarint, varint(1));
  write_event(first_step, wire_field(kSessionLog, kWithLength, status_is_start));
}

void EventFile::add(const std::string& json_line) {
  // A figure that is not finite makes the line unreadable, and has no place on a curve.
  const auto line = nlohmann::json::parse(json_line, nullptr, false);
  if (line.is_discarded()) return;
  std::string values;
  const auto add_value = [&](const std::string& tag, float value) {
    values += wire_field(
        1, kWithLength,
        wire_field(1, kWithLength, tag) + wire_field(2, kFourBytes, little_endian(value)));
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
  write_event(line.at("step"), wire_field(kSummary, kWithLength, values));
}

void EventFile::write_event(int64_t step, const std::string& what) {
  const std::string event =
      wire_field(kWallTime, kEightBytes, little_endian(seconds_since_1970())) +
      wire_field(kEventStep, kVarint, varint(step)) + what;
  const std::string length = little_endian<uint64_t>(event.size());
  file_.write(length + record_checksum(length) + event + record_checksum(event));
}

}  // namespace headway
