#include "cluster/cluster.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <limits>
#include <numeric>
#include <thread>

#include "base/fail.h"
#include "base/machine.h"

#ifdef HEADWAY_MPI
#include <mpi.h>
#endif

namespace headway {
namespace {

// As Open MPI, MPICH and srun announce it.
int64_t launched_ranks() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const char* const value = std::getenv(name)) return std::strtol(value, nullptr, 10);
  }
  // A shell within a job step has the count too. Without PMIx, there are no ranks to meet.
  const char* const tasks = std::getenv("SLURM_STEP_NUM_TASKS");
  return tasks != nullptr && std::getenv("PMIX_RANK") != nullptr ? std::strtol(tasks, nullptr, 10)
                                                                 : 1;
}

}  // namespace

#ifdef HEADWAY_MPI

namespace {

// False if it takes longer than `seconds`. MPI's own wait would spin on a core that a busy rank may
// need, so after `eager_seconds` this one sleeps between its looks.
bool await(MPI_Request& request, double eager_seconds, double seconds = HUGE_VAL) {
  for (const Stopwatch waited; waited.seconds() < seconds;) {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done != 0) return true;
    waited.seconds() < eager_seconds ? std::this_thread::yield()
                                     : std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

int count_of(size_t size) {
  if (size > std::numeric_limits<int>::max())
    fail("{} values are more than MPI can pass between ranks at once", size);
  return static_cast<int>(size);
}

void broadcast_text(std::string& text, int from) {
  uint64_t length = text.size();
  MPI_Bcast(&length, 1, MPI_UINT64_T, from, MPI_COMM_WORLD);
  text.resize(length);
  MPI_Bcast(text.data(), count_of(length), MPI_CHAR, from, MPI_COMM_WORLD);
}

// A core counts for less the more ranks may run on it. A quota holds for all of them together.
int share_cores(MPI_Comm machine, int ranks) {
  const std::vector<int> own = allowed_cores();
  std::vector<int> users(own.size());
  MPI_Allreduce(own.data(), users.data(), count_of(own.size()), MPI_INT, MPI_SUM, machine);
  double cores = 1e-6;
  for (size_t core = 0; core < own.size(); ++core) cores += own[core] != 0 ? 1.0 / users[core] : 0;
  return std::max(std::min(static_cast<int>(cores), core_quota() / ranks), 1);
}

}  // namespace

struct Cluster::Link {
  // Every meeting starts so, whatever it is about, and so a failure can stand in for any.
  // False if the others did not come in time.
  bool call_roll(const Cluster& cluster, const Failure* own, double seconds) {
    constexpr double kEagerSeconds = 0.02;
    roll = own != nullptr ? cluster.rank() : cluster.size();
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &roll, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD, &request);
    if (!await(request, kEagerSeconds, seconds)) return false;
    if (roll == cluster.size()) return true;
    failure = own != nullptr ? *own : Failure{};
    broadcast_text(failure->message, roll);
    MPI_Bcast(&failure->bad_input, 1, MPI_CXX_BOOL, roll, MPI_COMM_WORLD);
    if (roll > 0) failure->message = fmt::format("rank {}: {}", roll, failure->message);
    return true;
  }

  int roll = 0;                    // the lowest rank that has failed, or else the number of ranks
  std::optional<Failure> failure;  // that all ranks know of
  // Exchanges have their own, as a rank that fails leaves some of them unanswered.
  MPI_Comm exchanges = MPI_COMM_NULL;
  std::vector<std::pair<const float*, MPI_Request>> under_way;
};

Cluster::Cluster() {
  if (launched_ranks() <= 1) return;
  // For a sum in place, Open MPI would choose a tree, which sends all the data once for each of its
  // levels. Rabenseifner's algorithm sends it twice, however many ranks there are.
  ::setenv("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "3", 0);
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  if (size_ == 1) {
    MPI_Finalize();
    refuse(
        "{} ranks were launched, but MPI sees only this one; use the mpirun of the MPI that "
        "Headway was built with, or srun --mpi=pmix",
        launched_ranks());
  }
  link_ = std::make_unique<Link>();
  MPI_Comm_dup(MPI_COMM_WORLD, &link_->exchanges);
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &neighbours_);
  MPI_Comm_rank(machine, &local_rank_);
  threads_ = share_cores(machine, neighbours_);
  MPI_Comm_free(&machine);
}

// Finalising waits for every rank. One that has failed must just leave, which ends the job.
Cluster::~Cluster() {
  if (link_ && (rank_ == 0 || std::uncaught_exceptions() == 0)) MPI_Finalize();
}

void Cluster::send(int rank, const std::string& text) const {
  if (link_) MPI_Send(text.data(), count_of(text.size()), MPI_CHAR, rank, 0, MPI_COMM_WORLD);
}

std::optional<Cluster::Message> Cluster::receive() const {
  int waiting = 0;
  MPI_Status status;
  if (link_) MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &waiting, &status);
  if (waiting == 0) return std::nullopt;
  int length = 0;
  MPI_Get_count(&status, MPI_CHAR, &length);
  Message message{status.MPI_SOURCE, std::string(length, '\0')};
  MPI_Recv(message.text.data(), length, MPI_CHAR, message.rank, 0, MPI_COMM_WORLD,
           MPI_STATUS_IGNORE);
  return message;
}

void Cluster::meet() const {
  if (!link_) return;
  if (!link_->failure) link_->call_roll(*this, nullptr, HUGE_VAL);
  if (const std::optional<Failure>& failure = link_->failure)
    failure->bad_input ? refuse("{}", failure->message) : fail("{}", failure->message);
}

std::string Cluster::broadcast(std::string text) const {
  meet();
  if (link_) broadcast_text(text, 0);
  return text;
}

void Cluster::broadcast(std::span<float> values) const {
  meet();
  if (link_) MPI_Bcast(values.data(), count_of(values.size()), MPI_FLOAT, 0, MPI_COMM_WORLD);
}

std::vector<std::string> Cluster::gather(const std::string& text) const {
  if (!link_) return {text};
  meet();
  const int length = count_of(text.size());
  std::vector<int> lengths(size_);
  MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, MPI_COMM_WORLD);
  std::vector<int> starts(size_);
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string all(starts.back() + lengths.back(), '\0');
  MPI_Allgatherv(text.data(), length, MPI_CHAR, all.data(), lengths.data(), starts.data(), MPI_CHAR,
                 MPI_COMM_WORLD);
  std::vector<std::string> texts(size_);
  for (int rank = 0; rank < size_; ++rank) texts[rank] = all.substr(starts[rank], lengths[rank]);
  return texts;
}

std::vector<double> Cluster::gather(double value) const {
  meet();
  std::vector<double> values(size_, value);
  if (link_) MPI_Allgather(&value, 1, MPI_DOUBLE, values.data(), 1, MPI_DOUBLE, MPI_COMM_WORLD);
  return values;
}

std::vector<float> Cluster::collect(std::span<const float> values) const {
  if (!link_) return {values.begin(), values.end()};
  const int count = count_of(values.size());
  std::vector<float> all(rank_ == 0 ? size_ * values.size() : 0);
  meet();
  MPI_Gather(values.data(), count, MPI_FLOAT, all.data(), count, MPI_FLOAT, 0, MPI_COMM_WORLD);
  return all;
}

std::optional<Cluster::Failure> Cluster::share_failure(const Failure& own, double seconds) const {
  if (!link_) return own;
  if (!link_->failure) link_->call_roll(*this, &own, seconds);
  return link_->failure;
}

void Cluster::abort(int status) const {
  if (link_) MPI_Abort(MPI_COMM_WORLD, status);
}

void Cluster::start_sum(std::span<float> values) const {
  if (!link_) return;
  const int count = count_of(values.size());
  MPI_Request& request = link_->under_way.emplace_back(values.data(), MPI_REQUEST_NULL).second;
  MPI_Iallreduce(MPI_IN_PLACE, values.data(), count, MPI_FLOAT, MPI_SUM, link_->exchanges,
                 &request);
}

void Cluster::start_gather(std::span<float> values) const {
  if (!link_) return;
  const int count = count_of(values.size() / size_);
  MPI_Request& request = link_->under_way.emplace_back(values.data(), MPI_REQUEST_NULL).second;
  MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, values.data(), count, MPI_FLOAT,
                 link_->exchanges, &request);
}

void Cluster::advance_exchanges() const {
  if (!link_) return;
  int done = 1;  // testing one advances them all
  for (auto& [values, request] : link_->under_way) {
    if (done != 0) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  }
}

void Cluster::finish_exchange(const float* values) const {
  if (!link_) return;
  const auto found =
      std::ranges::find(link_->under_way, values, [](const auto& one) { return one.first; });
  await(found->second, HUGE_VAL);
  link_->under_way.erase(found);
}

#else

struct Cluster::Link {};

Cluster::Cluster() {
  if (launched_ranks() > 1)
    refuse("{} ranks were launched, but this Headway was built without MPI", launched_ranks());
}

Cluster::~Cluster() = default;
void Cluster::send(int /*rank*/, const std::string& /*text*/) const {}
std::optional<Cluster::Message> Cluster::receive() const { return std::nullopt; }
void Cluster::meet() const {}
std::string Cluster::broadcast(std::string text) const { return text; }
void Cluster::broadcast(std::span<float> /*values*/) const {}
std::vector<std::string> Cluster::gather(const std::string& text) const { return {text}; }
std::vector<double> Cluster::gather(double value) const { return {value}; }
std::vector<float> Cluster::collect(std::span<const float> values) const {
  return {values.begin(), values.end()};
}
std::optional<Cluster::Failure> Cluster::share_failure(const Failure& own,
                                                       double /*seconds*/) const {
  return own;
}
void Cluster::abort(int /*status*/) const {}
void Cluster::start_sum(std::span<float> /*values*/) const {}
void Cluster::start_gather(std::span<float> /*values*/) const {}
void Cluster::advance_exchanges() const {}
void Cluster::finish_exchange(const float* /*values*/) const {}

#endif

Cluster::Cluster(Alone /*tag*/) {}

const Cluster& Cluster::alone() {
  static const Cluster cluster{Alone{}};
  return cluster;
}

int Cluster::own_threads() const { return link_ ? threads_ : available_threads(); }

}  // namespace headway
