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
  if (tokenizer_.imported() != nullptr && !next_.parts.empty() && next_.parts.back().to == &to &&
      !next_.parts.back().ends_record)
    next_.parts.pop_back();
  next_.parts.push_back({next_.text.size(), piece.ends_record, &to});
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
      tokenizer_.encode(std::string_view(job.text).substr(start, part.end - start), job.ids,
                        memory);
      if (part.ends_record) job.ids.push_back(tokenizer_.end_of_document());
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
