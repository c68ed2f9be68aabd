// The processes that mpirun or srun started together.
#pragma once

#include <optional>
#include <string>

namespace headway {

// At most one in a process. Without a launcher it is a cluster of one, and MPI is never started.
class Cluster {
 public:
  struct Message {
    int rank = 0;
    std::string text;
  };

  // Throws if there are several ranks and this build has no MPI.
  Cluster();
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] int ranks_on_this_machine() const { return neighbours_; }

  void send(int rank, const std::string& text) const;
  // From any rank. It does not wait.
  [[nodiscard]] std::optional<Message> receive() const;

 private:
  int rank_ = 0;
  int size_ = 1;
  int neighbours_ = 1;
  bool started_ = false;
};

}  // namespace headway
