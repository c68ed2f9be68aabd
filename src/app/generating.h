// Continuing a prompt, and replying in a chat.
#pragma once

#include "app/loaded_model.h"
#include "app/observer.h"

namespace headway::app {

// Is called with no text when the model is ready, and then with each piece.
using OnText = std::function<void(std::string_view)>;

GeneratedText generate(LoadedModel& loaded, std::string_view prompt,
                       const GenerateSettings& settings, const OnText& on_text, Observer& observer);

// Throws on what would keep `chat` from answering any message.
void check_chat(const LoadedModel& loaded, const GenerateSettings& settings);
// Leaves out the oldest turns, with a note, if they would leave the reply too little room.
GeneratedText chat(LoadedModel& loaded, const std::vector<ChatMessage>& messages,
                   const GenerateSettings& settings, const OnText& on_text, Observer& observer);

}  // namespace headway::app
