// Streams, events and graphs.
#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <queue>
#include <set>
#include <utility>
#include <vector>

#include "shim.h"

namespace shim {

struct Queue {
  std::deque<std::function<void()>> work;
  size_t done = 0;

  void run_to(size_t end) {
    while (done < end) std::exchange(work[done++], nullptr)();
  }
};

// While a stream is captured, the nodes that its next work follows.
using Tail = std::optional<std::vector<CUgraphNode>>;

}  // namespace shim

// The driver's header leaves these types to be defined.
struct CUstream_st {
  std::shared_ptr<shim::Queue> queue = std::make_shared<shim::Queue>();
  shim::Tail tail;
};

struct CUevent_st {
  bool timed = false;
  std::shared_ptr<shim::Queue> queue{};
  size_t place = 0;
  shim::Tail tail{};
  std::shared_ptr<std::chrono::steady_clock::time_point> time{};
};

struct CUgraphNode_st {
  size_t number;
  std::function<void()> work;
  std::vector<CUgraphNode> after;
};

struct CUgraph_st {
  std::vector<std::shared_ptr<CUgraphNode_st>> nodes;
};

struct CUgraphExec_st : CUgraph_st {};

namespace shim {
namespace {

std::vector<CUstream> capturing;
CUgraph_st captured;
bool graphs_at_once = false;

void join_capture(CUstream stream) {
  stream->tail.emplace();
  capturing.push_back(stream);
}

// Always the latest node that may run, so that a missing dependency gives wrong numbers.
void run_graph(const CUgraph_st& graph) {
  std::vector<size_t> waiting(graph.nodes.size());
  std::vector<std::vector<size_t>> followers(graph.nodes.size());
  std::priority_queue<size_t> ready;
  for (const auto& node : graph.nodes) {
    waiting[node->number] = node->after.size();
    for (CUgraphNode earlier : node->after) followers[earlier->number].push_back(node->number);
    if (node->after.empty()) ready.push(node->number);
  }
  while (!ready.empty()) {
    const size_t next = ready.top();
    ready.pop();
    graph.nodes[next]->work();
    for (const size_t follower : followers[next]) {
      if (--waiting[follower] == 0) ready.push(follower);
    }
  }
}

bool all_lead_to(const std::vector<CUgraphNode>& tail) {
  std::set<CUgraphNode> followed(tail.begin(), tail.end());
  for (const auto& node : captured.nodes) followed.insert(node->after.begin(), node->after.end());
  return followed.size() == captured.nodes.size();
}

}  // namespace

void enqueue(CUstream stream, std::function<void()> work) {
  if (!is_capturing(stream)) return stream->queue->work.push_back(std::move(work));
  captured.nodes.push_back(std::make_shared<CUgraphNode_st>(
      CUgraphNode_st{captured.nodes.size(), std::move(work), *stream->tail}));
  stream->tail = {captured.nodes.back().get()};
}

void drain(CUstream stream) {
  require(!is_capturing(stream), "a stream cannot be waited for while it is captured");
  stream->queue->run_to(stream->queue->work.size());
}

bool is_capturing(CUstream stream) {
  require(stream != nullptr, "Headway never uses the default stream");
  return stream->tail.has_value();
}

void forbid_in_capture(const char* call) {
  require(capturing.empty(), std::string(call) + " is not allowed during a capture");
}

void launch_graphs_at_once() { graphs_at_once = true; }

}  // namespace shim

using shim::require;

CUresult cuStreamCreate(CUstream* phStream, unsigned /*Flags*/) {
  *phStream = new CUstream_st;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
  shim::drain(hStream);
  delete hStream;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream) {
  shim::drain(hStream);
  return shim::setting("SHIM_FAULTS", 0) != 0 ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

// Busy every other time.
CUresult cuStreamQuery(CUstream hStream) {
  static bool busy = false;
  busy = !busy;
  return busy ? CUDA_ERROR_NOT_READY : cuStreamSynchronize(hStream);
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void* userData) {
  shim::enqueue(hStream, [=] { fn(userData); });
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* phEvent, unsigned Flags) {
  *phEvent = new CUevent_st{(Flags & CU_EVENT_DISABLE_TIMING) == 0};
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
  delete hEvent;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  hEvent->tail = hStream->tail;
  if (hEvent->tail) return CUDA_SUCCESS;
  hEvent->time = std::make_shared<std::chrono::steady_clock::time_point>();
  shim::enqueue(hStream, [time = hEvent->time] { *time = std::chrono::steady_clock::now(); });
  hEvent->queue = hStream->queue;
  hEvent->place = hEvent->queue->work.size();
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float* pMilliseconds, CUevent hStart, CUevent hEnd) {
  for (CUevent event : {hStart, hEnd}) {
    if (!event->timed || !event->queue) return CUDA_ERROR_INVALID_HANDLE;
    if (event->queue->done < event->place) return CUDA_ERROR_NOT_READY;
  }
  *pMilliseconds = std::chrono::duration<float, std::milli>(*hEnd->time - *hStart->time).count();
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned /*Flags*/) {
  if (hEvent->tail) {
    require(!shim::capturing.empty(), "a captured event means nothing outside its capture");
    if (!hStream->tail) shim::join_capture(hStream);
    hStream->tail->insert(hStream->tail->end(), hEvent->tail->begin(), hEvent->tail->end());
    return CUDA_SUCCESS;
  }
  require(hEvent->queue != nullptr, "a wait for an event that was never recorded does nothing");
  require(!hStream->tail, "a captured stream cannot wait for work outside the capture");
  // Weakly, as two streams that wait for each other would keep each other alive.
  shim::enqueue(hStream, [other = std::weak_ptr(hEvent->queue), place = hEvent->place] {
    if (const auto queue = other.lock()) queue->run_to(place);
  });
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode /*mode*/) {
  shim::forbid_in_capture("a second capture");
  shim::join_capture(hStream);
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph* phGraph) {
  require(!shim::capturing.empty() && shim::capturing.front() == hStream,
          "a capture ends on the stream that began it");
  require(shim::all_lead_to(*hStream->tail), "all captured work must rejoin the origin");
  *phGraph = new CUgraph_st(std::exchange(shim::captured, {}));
  for (CUstream stream : std::exchange(shim::capturing, {})) stream->tail.reset();
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream hStream, CUstreamCaptureStatus* /*captureStatus_out*/,
                                cuuint64_t* /*id_out*/, CUgraph* /*graph_out*/,
                                const CUgraphNode** dependencies_out,
#if CUDA_VERSION >= 13000
                                const CUgraphEdgeData** /*edgeData_out*/,
#endif
                                size_t* numDependencies_out) {
  *dependencies_out = hStream->tail.value().data();
  *numDependencies_out = hStream->tail->size();
  return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies(CUstream hStream, CUgraphNode* dependencies,
#if CUDA_VERSION >= 13000
                                           const CUgraphEdgeData* /*dependencyData*/,
#endif
                                           size_t numDependencies, unsigned flags) {
  require(hStream->tail && flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES,
          "only a captured stream's dependencies can be set");
  hStream->tail->assign(dependencies, dependencies + numDependencies);
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* phGraphExec, CUgraph hGraph,
                                     unsigned long long /*flags*/) {
  *phGraphExec = new CUgraphExec_st{*hGraph};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  shim::enqueue(hStream, [graph = *hGraphExec] { shim::run_graph(graph); });
  if (shim::graphs_at_once) shim::drain(hStream);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph) {
  delete hGraph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
  delete hGraphExec;
  return CUDA_SUCCESS;
}
