// What an imported model makes of some texts and tokens, for test_imported.py.
#pragma once

#include "base/files.h"

namespace headway {

// `folder` has request.json, with "texts" and perhaps "tokens", "source" and "weights". It gets
// ids.json, with the tokens of each text, and logits.f32.
void dump_imported(const fs::path& folder, const fs::path& model_folder);

}  // namespace headway
