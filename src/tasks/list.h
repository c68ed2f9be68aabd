// The tasks, each of which has a file of its own. Outside this folder, use `task_of`.
#pragma once

#include "tasks/labelled/head.h"
#include "tasks/task.h"

namespace headway {

const Task& language_task();
const Task& chat_task();
const Task& denoiser_task();
const Task& encoder_task();
const Task& translator_task();
const Task& parser_task();
const Task& labelled_task(labelled::Output output);

inline std::vector<const Task*> all_tasks() {
  using labelled::Output;
  return {&language_task(),
          &denoiser_task(),
          &encoder_task(),
          &translator_task(),
          &parser_task(),
          &labelled_task(Output::label),
          &labelled_task(Output::choice),
          &labelled_task(Output::span),
          &labelled_task(Output::score),
          &labelled_task(Output::labels)};
}

}  // namespace headway
