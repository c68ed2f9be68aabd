// Training and fine-tuning a model, and the plan for that.
#pragma once

#include "app/device.h"
#include "app/observer.h"
#include "headway/headway.h"

namespace headway::app {

struct Trained {
  TrainResult result;  // not `finished` after an interrupt
  TrainSummary summary;
};

// A request with `data.labelled` and `from` fine-tunes.
Trained train(const TrainRequest& request, const DeviceOptions& device, Observer& observer);
PlanSummary plan(const TrainRequest& request, const DeviceOptions& device, Observer& observer);

// Checks a request, and has it read its data through the device's cache and tell the observer.
TrainRequest prepare(TrainRequest request, const DeviceOptions& device, Observer& observer);

}  // namespace headway::app
