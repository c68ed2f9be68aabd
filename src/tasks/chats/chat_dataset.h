// Chats as batches of packed rows, and the score of their replies.
#pragma once

#include "tasks/chats/chat_examples.h"
#include "tasks/dataset.h"

namespace headway {

// `parallelism` is that of the device that is to train on them.
std::shared_ptr<const Dataset> make_chat_dataset(std::vector<EncodedChat> train,
                                                 std::vector<EncodedChat> valid,
                                                 int parallelism = 1);

}  // namespace headway
