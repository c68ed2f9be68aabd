#include "decode/generator.h"

#include <algorithm>
#include <tuple>

#include "base/fail.h"

namespace headway {

Increment Generator::Text::take_increment() {
  if (failure) std::rethrow_exception(failure);
  return continuation.take_increment();
}

std::shared_ptr<Generator::Text> Generator::Seat::running() const {
  const std::shared_ptr<Text> held = text.lock();
  return held && !held->has_ended() ? held : nullptr;
}

Generator::Generator(const Model& model, Workspace weights, int64_t rows) : model_(model) {
  const auto engine = std::make_shared<Engine>(model.architecture, model.sizes(1), weights);
  seats_.reserve(rows);
  for (int64_t i = 0; i < rows; ++i)
    seats_.emplace_back(Seat{TextRow(engine)}).row.use_counts(model);
}

std::shared_ptr<Generator::Text> Generator::join(GenerateOptions options) {
  auto text = std::make_shared<Text>(Text{Continuation(model_, std::move(options))});
  if (text->has_ended()) return text;
  const std::span<const TokenId> prompt = text->continuation.next();
  Seat& seat = *std::ranges::max_element(seats_, {}, [&](const Seat& one) {
    // To share no more than a system message is not worth the loss of another chat.
    const int64_t known = one.row.known(prompt);
    return std::tuple(!one.running(), 2 * known >= one.row.kept() ? known : 0, -one.last_start);
  });
  if (seat.running()) fail("all {} rows are taken", seats_.size());
  seat.row.start(prompt);
  seat.text = text;
  seat.last_start = ++starts_;
  return text;
}

void Generator::step() {
  std::vector<TextRow*> rows;
  std::vector<std::shared_ptr<Text>> texts;
  for (Seat& seat : seats_) {
    if (!seat.running()) continue;
    rows.push_back(&seat.row);
    texts.push_back(seat.running());
  }
  try {
    TextRow::advance(rows);
  } catch (const std::exception&) {
    for (const std::shared_ptr<Text>& text : texts) text->failure = std::current_exception();
    for (TextRow* const row : rows) row->reset();
    return;
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!rows[i]->has_logits()) continue;
    Continuation& continuation = texts[i]->continuation;
    try {
      continuation.advance([&](int64_t ignored) { return rows[i]->logits(ignored); });
      if (!continuation.done()) rows[i]->take(continuation.next());
    } catch (const std::exception&) {
      texts[i]->failure = std::current_exception();
    }
  }
}

}  // namespace headway
