#include "model/formats/gguf.h"

#include <algorithm>
#include <numbers>

#include "base/fail.h"

namespace headway::formats {
namespace {

using nlohmann::json;

// By transformers' name for the module, within its layer if it has one.
const std::map<std::string, std::string> kGgufNames = {{"embed_tokens", "token_embd"},
                                                       {"norm", "output_norm"},
                                                       {"lm_head", "output"},
                                                       {"input_layernorm", "attn_norm"},
                                                       {"self_attn.q_proj", "attn_q"},
                                                       {"self_attn.k_proj", "attn_k"},
                                                       {"self_attn.v_proj", "attn_v"},
                                                       {"self_attn.o_proj", "attn_output"},
                                                       {"self_attn.q_norm", "attn_q_norm"},
                                                       {"self_attn.k_norm", "attn_k_norm"},
                                                       {"post_attention_layernorm", "ffn_norm"},
                                                       {"mlp.gate_proj", "ffn_gate"},
                                                       {"mlp.up_proj", "ffn_up"},
                                                       {"mlp.down_proj", "ffn_down"},
                                                       {"wte", "token_embd"},
                                                       {"wpe", "position_embd"},
                                                       {"ln_f", "output_norm"},
                                                       {"ln_1", "attn_norm"},
                                                       {"attn.c_attn", "attn_qkv"},
                                                       {"attn.c_proj", "attn_output"},
                                                       {"ln_2", "ffn_norm"},
                                                       {"mlp.c_fc", "ffn_up"},
                                                       {"mlp.c_proj", "ffn_down"}};

std::string gguf_name(const std::string& tensor) {
  const size_t ending = tensor.rfind('.');
  if (!tensor.starts_with("layers.") && !tensor.starts_with("h."))
    return kGgufNames.at(tensor.substr(0, ending)) + tensor.substr(ending);
  const size_t number = tensor.find('.');
  const size_t module = tensor.find('.', number + 1) + 1;
  return "blk" + tensor.substr(number, module - number) +
         kGgufNames.at(tensor.substr(module, ending - module)) + tensor.substr(ending);
}

// llama.cpp's llama turns neighbouring channels together, and not those half a head apart.
std::vector<float> with_neighbours_paired(const std::vector<float>& values, int64_t rows,
                                          int64_t head_width) {
  const int64_t width = std::ssize(values) / rows;
  std::vector<float> paired(values.size());
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t within = row % head_width;
    std::copy_n(&values[(row - within + within / 2 + within % 2 * head_width / 2) * width], width,
                &paired[row * width]);
  }
  return paired;
}

// What Llama 3 divides each frequency by.
std::vector<float> rotary_divisors(const json& config) {
  const json& scaling = config.at("rope_scaling");
  const double low = scaling.at("low_freq_factor");
  const double high = scaling.at("high_freq_factor");
  std::vector<float> divisors(config.at("head_dim").get<size_t>() / 2);
  for (size_t i = 0; i < divisors.size(); ++i) {
    const double frequency =
        std::pow(config.at("rope_theta").get<double>(),
                 -static_cast<double>(i) / static_cast<double>(divisors.size()));
    const double turns = scaling.at("original_max_position_embeddings").get<double>() * frequency /
                         (2 * std::numbers::pi);
    const double spared = std::clamp((turns - low) / (high - low), 0.0, 1.0);
    divisors[i] =
        static_cast<float>(1 / (spared + (1 - spared) / scaling.at("factor").get<double>()));
  }
  return divisors;
}

GgufKeys gpt2_keys(const json& config) {
  if (config.at("activation_function") != "gelu_new")
    refuse("llama.cpp's gpt2 has no activation but GELU's tanh form");
  return {{"context_length", config.at("n_positions").get<uint32_t>()},
          {"embedding_length", config.at("n_embd").get<uint32_t>()},
          {"block_count", config.at("n_layer").get<uint32_t>()},
          {"feed_forward_length", config.at("n_inner").get<uint32_t>()},
          {"attention.head_count", config.at("n_head").get<uint32_t>()},
          {"attention.layer_norm_epsilon", config.at("layer_norm_epsilon").get<float>()}};
}

GgufKeys llama_keys(const json& config, const std::string& architecture, Logger& logger) {
  const auto count = [&](const char* key) { return config.at(key).get<uint32_t>(); };
  if (config.at("hidden_act") != "silu")
    refuse("llama.cpp's {} has no activation but SiLU", architecture);
  if (architecture == "qwen3" && config.at("attention_bias") == true)
    refuse("llama.cpp's qwen3 has no biases");
  if (architecture == "qwen2" &&
      count("head_dim") * count("num_attention_heads") != count("hidden_size"))
    refuse("the heads of llama.cpp's qwen2 have to add up to its width");
  uint32_t context = count("max_position_embeddings");
  if (config.value("sliding_window", json()).is_number() && count("sliding_window") < context) {
    context = count("sliding_window");
    logger.note(
        "warning",
        fmt::format(
            "llama.cpp's {} has no sliding window, so the file's context is the window's {} tokens",
            architecture, context));
  }
  GgufKeys keys = {{"context_length", context},
                   {"embedding_length", count("hidden_size")},
                   {"block_count", count("num_hidden_layers")},
                   {"feed_forward_length", count("intermediate_size")},
                   {"attention.head_count", count("num_attention_heads")},
                   {"attention.head_count_kv", count("num_key_value_heads")},
                   {"attention.key_length", count("head_dim")},
                   {"attention.value_length", count("head_dim")},
                   {"attention.layer_norm_rms_epsilon", config.at("rms_norm_eps").get<float>()},
                   {"rope.dimension_count", count("head_dim")},
                   {"rope.freq_base", config.at("rope_theta").get<float>()}};
  const json scaling = config.value("rope_scaling", json::object());
  if (scaling.value("rope_type", "") == "linear")
    keys.insert(keys.end(), {{"rope.scaling.type", std::string("linear")},
                             {"rope.scaling.factor", scaling.at("factor").get<float>()}});
  return keys;
}

PublicTensor gguf_tensor(PublicTensor tensor, const json& config, const std::string& architecture,
                         std::optional<Storage> wanted) {
  auto& [name, dims, storage] = tensor.declared;
  name = gguf_name(name);
  const bool in_layer = name.starts_with("blk.");
  if (architecture == "gpt2" && in_layer && dims.size() == 2) {
    tensor.values = [own = tensor.values, width = dims[1]] { return transpose(own(), width); };
    std::ranges::reverse(dims);
  }
  if (architecture == "llama" &&
      (name.find("attn_q.") != std::string::npos || name.find("attn_k.") != std::string::npos)) {
    tensor.values = [own = tensor.values, rows = dims[0],
                     head = config.at("head_dim").get<int64_t>()] {
      return with_neighbours_paired(own(), rows, head);
    };
  }
  if (wanted && (!is_quantised(*wanted) || dims.back() % kGgufBlock == 0)) storage = *wanted;
  if (storage == Storage::q4 && !in_layer) storage = Storage::q8;
  if (dims.size() == 1 || name.starts_with("position_embd")) storage = Storage::f32;
  return tensor;
}

}  // namespace

Gguf gguf_of(const Exported& exported, const std::string& name, std::optional<Storage> storage,
             Logger& logger) {
  const json& config = exported.counterpart.config;
  const std::string_view type = exported.counterpart.family.type;
  if (exported.model.kind != kLanguageModel)
    refuse("it is of the kind {}, and only language models are written as GGUF; use --format hf",
           exported.model.kind);
  const std::string architecture(type == "mistral" ? "llama" : type);
  Gguf made{{{"general.architecture", architecture},
             {"general.name", name},
             {"general.quantization_version", 2U}},
            {}};
  for (const auto& [key, value] :
       architecture == "gpt2" ? gpt2_keys(config) : llama_keys(config, architecture, logger))
    made.keys.emplace_back(fmt::format("{}.{}", architecture, key), value);
  std::ranges::move(gguf_tokenizer(exported.model, logger), std::back_inserter(made.keys));

  Storage of_layers = Storage::f32;
  for (const PublicTensor& tensor : exported.tensors()) {
    const DeclaredTensor& own =
        made.tensors.emplace_back(gguf_tensor(tensor, config, architecture, storage)).declared;
    if (own.name.ends_with("ffn_up.weight")) of_layers = own.storage;
  }
  constexpr std::array<uint32_t, 5> kFileTypes = {0, 32, 1, 7, 2};  // by Storage
  made.keys.emplace_back("general.file_type", kFileTypes.at(static_cast<size_t>(of_layers)));
  if (config.value("rope_scaling", json::object()).value("rope_type", "") == "llama3") {
    if (architecture != "llama")
      refuse("llama.cpp's {} has no rotary scaling of Llama 3's kind", architecture);
    made.tensors.push_back({{"rope_freqs.weight", {config.at("head_dim").get<int64_t>() / 2}},
                            [&config] { return rotary_divisors(config); }});
  }
  return made;
}

}  // namespace headway::formats
