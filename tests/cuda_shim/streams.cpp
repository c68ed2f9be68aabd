// Streams, events and graphs.
#include <chrono>
#include <deque>
#include <memory>
#include <vector>

#include "shim.h"

namespace shim {

struct Queue {
  std::deque<std::function<void()>> work;
  size_t done = 0;
  bool captured = false;  // and so kept, to run again

  void run_to(size_t end) {
    while (done < end) {
      std::function<void()>& next = work[done++];
      next();
      if (!captured) next = nullptr;
    }
  }
};

}  // namespace shim

// The driver's header leaves these types to be defined.
struct CUstream_st {
  std::shared_ptr<shim::Queue> queue = std::make_shared<shim::Queue>();
  std::shared_ptr<shim::Queue> in_capture;
};

struct CUevent_st {
  bool timed = false;
  std::shared_ptr<shim::Queue> queue{};
  size_t place = 0;
  std::shared_ptr<std::chrono::steady_clock::time_point> time{};
};

// The queue of each stream that took part, with the origin's first.
struct CUgraph_st {
  std::vector<std::shared_ptr<shim::Queue>> queues;
};

struct CUgraphExec_st : CUgraph_st {};

namespace shim {
namespace {

std::vector<CUstream> capturing;
bool graphs_at_once = false;

const std::shared_ptr<Queue>& queue_of(CUstream stream) {
  require(stream != nullptr, "Headway never uses the default stream");
  return stream->in_capture ? stream->in_capture : stream->queue;
}

void join_capture(CUstream stream) {
  stream->in_capture = std::make_shared<Queue>(Queue{.work = {}, .captured = true});
  capturing.push_back(stream);
}

}  // namespace

void enqueue(CUstream stream, std::function<void()> work) {
  queue_of(stream)->work.push_back(std::move(work));
}

void drain(CUstream stream) {
  require(!is_capturing(stream), "a stream cannot be waited for while it is captured");
  stream->queue->run_to(stream->queue->work.size());
}

bool is_capturing(CUstream stream) { return queue_of(stream)->captured; }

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
  return CUDA_SUCCESS;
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
  hEvent->time = std::make_shared<std::chrono::steady_clock::time_point>();
  shim::enqueue(hStream, [time = hEvent->time] { *time = std::chrono::steady_clock::now(); });
  hEvent->queue = shim::queue_of(hStream);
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
  require(hEvent->queue != nullptr, "a wait for an event that was never recorded does nothing");
  if (hEvent->queue->captured && !shim::is_capturing(hStream)) {
    require(!shim::capturing.empty(), "a captured event means nothing outside its capture");
    shim::join_capture(hStream);
  }
  require(hEvent->queue->captured == shim::is_capturing(hStream),
          "a captured stream cannot wait for work outside the capture");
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
  *phGraph = new CUgraph_st;
  for (CUstream stream : shim::capturing)
    (*phGraph)->queues.push_back(std::move(stream->in_capture));
  shim::capturing.clear();
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* phGraphExec, CUgraph hGraph,
                                     unsigned long long /*flags*/) {
  *phGraphExec = new CUgraphExec_st{*hGraph};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  shim::enqueue(hStream, [queues = hGraphExec->queues] {
    for (const auto& queue : queues) queue->done = 0;
    queues.front()->run_to(queues.front()->work.size());
    for (const auto& queue : queues)
      require(queue->done == queue->work.size(), "every stream must rejoin a capture's origin");
  });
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
