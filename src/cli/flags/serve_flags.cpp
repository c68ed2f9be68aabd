// The flags of `serve`.
#include "cli/flags/flag_kinds.h"

namespace headway::cli {

void add_serve_flags(CLI::App& app, serve::Options& o) {
  add_text(app, "MODEL", o.model, "", "A model's folder")->required();
  add_text(app, "--host", o.host, "ADDRESS",
           "Where to listen; any but loopback needs a key [127.0.0.1]");
  add_integer(app, "--port", o.port, 0, 65535, "0 takes any that is free [8080]");
  add_text(app, "--api-key", o.api_key, "KEY",
           "What clients must send; other users can see a flag, so prefer the variable")
      ->envname("HEADWAY_API_KEY");
  app.add_flag("--quiet", o.quiet, "Do not log each request");
  app.option_defaults()->group("Limits");
  add_integer(app, "--batch", o.batch, 1, 256,
              "Inputs at once; does not change the results [8 prompts, or 32 of any other]");
  add_integer(app, "--queue", o.queue, 1, 4096, "Requests that may wait; the next gets 503 [64]");
  add_integer(app, "--max-body-bytes", o.body_bytes, 1, 1 << 30, "Of a request [1048576]");
  add_integer(app, "--max-prompt-tokens", o.prompt_tokens, 1, kLargestSize,
              "Of one input [a language model's context, or else 2048]");
  add_integer(app, "--max-tokens", o.generated_tokens, 1, kLargestSize, "Of one completion [2048]");
}

}  // namespace headway::cli
