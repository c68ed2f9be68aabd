// The processes that mpirun or srun started together. This is the only code that calls MPI.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace headway {

// At most one in a process. Without a launcher it is a cluster of one, and MPI is never started.
class Cluster {
 public:
  struct Message {
    int rank = 0;
    std::string text;
  };

  struct Failure {
    std::string message;
    bool bad_input = false;
  };

  // Throws if there are several ranks and this build has no MPI, or they cannot find each other.
  Cluster();
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  // A cluster of one, for work that a rank does by itself.
  static const Cluster& alone();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] int ranks_on_this_machine() const { return neighbours_; }
  [[nodiscard]] int rank_on_this_machine() const { return local_rank_; }
  // Its share of the cores that it may use, of which other ranks may use some too.
  [[nodiscard]] int own_threads() const;

  void send(int rank, const std::string& text) const;
  // From any rank. It does not wait.
  [[nodiscard]] std::optional<Message> receive() const;

  // Meetings. Every rank must come to the same ones in the same order. If a rank comes with a
  // failure instead, the others throw it.
  void meet() const;
  // Rank 0's.
  [[nodiscard]] std::string broadcast(std::string text) const;
  void broadcast(std::span<float> values) const;
  // Every rank's, in their order.
  [[nodiscard]] std::vector<std::string> gather(const std::string& text) const;
  [[nodiscard]] std::vector<double> gather(double value) const;
  // The same, end to end, and for rank 0 alone. All have as many.
  [[nodiscard]] std::vector<float> collect(std::span<const float> values) const;

  // Takes this rank's failure to the next meeting, and gives the one that all ranks then know: the
  // lowest rank's. Nothing if they do not all come within `seconds`; then only `abort` is left.
  [[nodiscard]] std::optional<Failure> share_failure(const Failure& own, double seconds) const;
  // Has the launcher end every rank, with this exit status.
  void abort(int status) const;

  // Exchanges, which go on while a plan runs. Every rank must start the same ones in the same
  // order. They work in place, and are known by the address of their values.
  void start_sum(std::span<float> values) const;
  // Each rank has filled its own one of `size()` equal parts.
  void start_gather(std::span<float> values) const;
  // MPI moves data only while it is being called.
  void advance_exchanges() const;
  void finish_exchange(const float* values) const;

 private:
  struct Link;  // MPI's handles
  struct Alone {};

  explicit Cluster(Alone /*tag*/);

  int rank_ = 0;
  int size_ = 1;
  int neighbours_ = 1;
  int local_rank_ = 0;
  int threads_ = 0;
  std::unique_ptr<Link> link_;  // null in a cluster of one
};

}  // namespace headway
