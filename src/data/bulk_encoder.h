// Encoding a long text on several threads, while the caller reads on.
#pragma once

#include <deque>
#include <future>
#include <map>

#include "data/reader.h"
#include "data/token_file.h"

namespace headway {

class BulkEncoder {
 public:
  // Keeps a reference to `tokenizer`.
  BulkEncoder(const Tokenizer& tokenizer, int threads);

  // The piece's tokens reach `to` in the order of these calls, at the latest in `finish`.
  void add(const Piece& piece, TokenFileWriter& to);
  void finish();

 private:
  struct Part {
    size_t end;  // in the job's text, and once that is encoded, in its ids
    bool ends_record;
    TokenFileWriter* to;
    bool continues;  // a record that an earlier part began
  };

  struct Job {
    std::string text;
    std::vector<Part> parts;
    std::vector<TokenId> ids;
  };

  void start_job();
  void write_oldest();

  const Tokenizer& tokenizer_;
  std::vector<WordMemory> memories_;  // one for each job that may be running
  std::map<const TokenFileWriter*, bool> is_within_record_;
  size_t started_ = 0;
  Job next_;
  std::deque<std::future<Job>> running_;  // last, so that it is waited for first
};

}  // namespace headway
