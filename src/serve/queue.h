// Where the threads of requests leave inputs for the one thread that runs the model.
#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "serve/message.h"

namespace headway::serve {

struct Load {
  size_t running = 0;  // inputs
  size_t waiting = 0;  // requests with an input that has not started
};

// Ends work that nobody waits for. Only a client that has closed just one side can still read why.
[[noreturn]] inline void refuse_gone_client() {
  throw Refusal(400, "client_gone", "the client closed the connection, so its work was dropped");
}

template <typename Input, typename Output>
class WorkQueue {
 public:
  struct Result {
    size_t number = 0;  // of its input
    Output output;
  };

 private:
  // One request's.
  struct Order {
    std::vector<Input> inputs;
    size_t started = 0;  // under the queue's mutex
    std::atomic<bool> abandoned = false;
    std::mutex mutex;  // for what follows
    std::condition_variable changed;
    std::vector<Result> results;
    std::exception_ptr failure;
  };

 public:
  // One input, as the model's thread holds it.
  class Part {
   public:
    Part(std::shared_ptr<Order> order, size_t number) : order_(std::move(order)), number_(number) {}

    [[nodiscard]] const Input& input() const { return order_->inputs[number_]; }
    [[nodiscard]] bool is_abandoned() const { return order_->abandoned; }

    void post(Output output, bool is_urgent = true) const {
      const std::scoped_lock lock(order_->mutex);
      order_->results.push_back({number_, std::move(output)});
      if (is_urgent) order_->changed.notify_one();
    }

    // The whole request fails, with the exception that is being handled.
    void fail() const {
      const std::scoped_lock lock(order_->mutex);
      order_->failure = std::current_exception();
      order_->changed.notify_one();
    }

   private:
    std::shared_ptr<Order> order_;
    size_t number_;
  };

  // A request's place in the queue. When it goes, so does all of the request's work.
  class Ticket {
   public:
    // Refuses if the queue is full. There is at least one input.
    Ticket(WorkQueue& queue, std::vector<Input> inputs) : queue_(queue) {
      order_->inputs = std::move(inputs);
      const std::scoped_lock lock(queue.mutex_);
      // Those that will fill the free seats have not been taken yet, but do not have to wait.
      if (queue.waiting_.size() >= queue.capacity_ + queue.seats_ - queue.running_) {
        throw Refusal(503, "overloaded",
                      fmt::format("the queue of {} is full; try again", queue.capacity_));
      }
      queue.waiting_.push_back(order_);
      queue.changed_.notify_one();
    }
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() {
      order_->abandoned = true;
      const std::scoped_lock lock(queue_.mutex_);
      queue_.waiting_.remove(order_);
    }

    [[nodiscard]] const std::vector<Input>& inputs() const { return order_->inputs; }

    // At least one result. Throws if the work has failed, or the client is gone.
    std::vector<Result> wait(const std::function<bool()>& is_gone) {
      while (!is_gone()) {
        std::unique_lock lock(order_->mutex);
        order_->changed.wait_for(lock, std::chrono::milliseconds(50),
                                 [&] { return order_->failure || !order_->results.empty(); });
        if (order_->failure) std::rethrow_exception(order_->failure);
        if (!order_->results.empty()) return std::exchange(order_->results, {});
      }
      refuse_gone_client();
    }

   private:
    WorkQueue& queue_;
    std::shared_ptr<Order> order_ = std::make_shared<Order>();
  };

  // At most `seats` parts run at once.
  WorkQueue(size_t capacity, size_t seats) : capacity_(capacity), seats_(seats) {}

  // Parts for the free seats, one from each request in turn, so that a long list holds up no other.
  // With no part still `running`, it waits, and gives none only once the queue is closed.
  std::vector<Part> take(size_t running) {
    std::unique_lock lock(mutex_);
    running_ = running;
    changed_.wait(lock, [&] { return running > 0 || closed_ || !waiting_.empty(); });
    std::vector<Part> parts;
    while (running + parts.size() < seats_ && !waiting_.empty()) {
      const std::shared_ptr<Order> order = waiting_.front();
      waiting_.pop_front();
      parts.emplace_back(order, order->started++);
      if (order->started < order->inputs.size()) waiting_.push_back(order);
    }
    running_ += parts.size();
    return parts;
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_one();
  }

  [[nodiscard]] Load load() const {
    const std::scoped_lock lock(mutex_);
    return {running_, waiting_.size()};
  }

 private:
  size_t capacity_;
  size_t seats_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<std::shared_ptr<Order>> waiting_;
  size_t running_ = 0;
  bool closed_ = false;
};

}  // namespace headway::serve
