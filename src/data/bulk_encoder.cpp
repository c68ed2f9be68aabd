#include "data/bulk_encoder.h"

#include <algorithm>
#include <utility>

namespace headway {
namespace {

constexpr size_t kJobBytes = 1U << 19U;
constexpr int kMostEncoders = 8;  // one thread reads for them, and cannot feed more

}  // namespace

BulkEncoder::BulkEncoder(const Tokenizer& tokenizer, int threads)
    : tokenizer_(tokenizer), memories_(std::clamp(threads, 1, kMostEncoders)) {}

void BulkEncoder::add(const Piece& piece, TokenFileWriter& to) {
  next_.text += piece.text;
  // An imported token may span two lines.
  bool continues = std::exchange(is_within_record_[&to], !piece.ends_record);
  if (tokenizer_.imported() != nullptr && continues && !next_.parts.empty() &&
      next_.parts.back().to == &to) {
    continues = next_.parts.back().continues;
    next_.parts.pop_back();
  }
  next_.parts.push_back({next_.text.size(), piece.ends_record, &to, continues});
  if (next_.text.size() >= kJobBytes) start_job();
}

void BulkEncoder::finish() {
  start_job();
  while (!running_.empty()) write_oldest();
}

void BulkEncoder::start_job() {
  if (running_.size() == memories_.size()) write_oldest();
  const auto encode = [this](Job job, WordMemory* memory) {
    size_t start = 0;
    for (Part& part : job.parts) {
      const std::string_view text = std::string_view(job.text).substr(start, part.end - start);
      if (tokenizer_.imported() == nullptr) {
        tokenizer_.encode(text, job.ids, memory);
      } else {
        std::ranges::copy(tokenizer_.encode_with(text, {.continues = part.continues}),
                          std::back_inserter(job.ids));
      }
      if (part.ends_record) job.ids.push_back(tokenizer_.end_of_document());
      if (part.ends_record && tokenizer_.start_of_text() >= 0)
        job.ids.push_back(tokenizer_.start_of_text());
      start = std::exchange(part.end, job.ids.size());
    }
    return job;
  };
  running_.push_back(std::async(memories_.size() > 1 ? std::launch::async : std::launch::deferred,
                                encode, std::exchange(next_, {}),
                                &memories_[started_++ % memories_.size()]));
}

void BulkEncoder::write_oldest() {
  const Job job = running_.front().get();
  running_.pop_front();
  size_t start = 0;
  for (const Part& part : job.parts) {
    part.to->add(std::span(job.ids).subspan(start, part.end - start));
    start = part.end;
  }
}

}  // namespace headway
