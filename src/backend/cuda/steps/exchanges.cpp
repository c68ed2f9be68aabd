// The two ends of an exchange between ranks. NCCL's stream forks from the plan's at the first and
// joins it at the second, which is also how a graph records it.
#include "backend/cuda/steps/scheduler.h"
#include "base/fail.h"

namespace headway::cuda {
namespace {

void start_exchange(Scheduler& s, const Instruction& start) {
  const Shape& shape = start.outputs[0].shape;
  const Cluster* const cluster = s.device.cluster();
  const bool sums = shape.rows() == 1;
  if (cluster == nullptr || (!sums && shape.rows() != cluster->size()))
    fail("this plan was made for another number of ranks");
  const View bucket = s.exact_output(0);
  View to = bucket.at(sums ? 0 : cluster->rank() * shape.width());
  for (size_t i = 0; i < start.inputs.size(); ++i) {
    copy(s, to, s.input_as_it_is(i), start.inputs[i].shape.size());
    to = to.at(start.inputs[i].shape.size());
  }
  Device& device = s.device;
  const Owned<CUevent> filled = device.gpu.make_event();
  const Owned<CUevent> ended = s.exchanges[bucket.memory] = device.gpu.make_event();
  s.add({bucket}, {bucket}, [=, &device, count = shape.size()](auto pointers) {
    const Collectives& ranks = device.collectives();
    device.gpu.record(filled.get(), device.gpu.stream());
    device.gpu.wait_for(filled.get(), ranks.stream.get());
    (sums ? ranks.sum : ranks.gather)(pointers[0], count);
    device.gpu.record(ended.get(), ranks.stream.get());
  });
}

void finish_exchange(Scheduler& s, const Instruction& wait) {
  View from = s.exact_input(0);
  s.add({from}, {from}, [&gpu = s.device.gpu, ended = s.exchanges.at(from.memory)](auto) {
    gpu.wait_for(ended.get(), gpu.stream());
  });
  const Shape& bucket = wait.inputs[0].shape;
  for (size_t i = 0; i < wait.outputs.size(); ++i) {
    const int64_t count = wait.outputs[i].shape.size() / bucket.rows();
    const View to = s.exact_output(i);
    if (to && bucket.rows() == 1) {
      copy(s, to, from, count);
    } else if (to) {
      copy_matrix(s, {to, bucket.rows(), count}, count, {from, bucket.rows(), bucket.width()});
    }
    from = from.at(count);
  }
}

}  // namespace

void schedule_exchange(Scheduler& s, const Instruction& instruction) {
  instruction.op == Op::exchange ? start_exchange(s, instruction) : finish_exchange(s, instruction);
}

}  // namespace headway::cuda
