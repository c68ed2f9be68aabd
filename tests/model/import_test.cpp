// `import`, on tiny folders in Hugging Face's layout. tests/parity has the real ones.
#include "app/import.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "backend/cpu/cpu.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "decode/continuation.h"
#include "helpers/process.h"
#include "helpers/training.h"
#include "model/formats/generation.h"
#include "model/formats/tokenizer_files.h"
#include "model/model.h"
#include "model/safetensors.h"

namespace headway::testing {
namespace {

using Ids = std::vector<TokenId>;

class Import : public FolderTest {
 protected:
  Import() { fs::create_directory(path("hub")); }

  // As GPT-2 spells bytes, and then "he", " t" and " the".
  void write_byte_pairs() {
    nlohmann::json vocab = {{"he", 256}, {"Ġt", 257}, {"Ġthe", 258}, {"<|endoftext|>", 259}};
    for (char32_t byte = 0, spare = 256; byte < 256; ++byte) {
      const bool shown = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      const char32_t code = shown ? byte : spare++;
      vocab[code < 128 ? std::string(1, static_cast<char>(code))
                       : std::string{static_cast<char>(0xC0 | code >> 6),
                                     static_cast<char>(0x80 | (code & 63))}] = uint32_t{byte};
    }
    write("hub/vocab.json", vocab.dump());
    write("hub/merges.txt", "#version: 0.2\nh e\nĠ t\nĠt he\n");
  }

  void add(const std::string& name, const std::vector<int64_t>& dims) {
    const size_t start = values_.size();
    values_.resize(start + dims[0] * (dims.size() > 1 ? dims[1] : 1));
    for (size_t i = start; i < values_.size(); ++i)
      values_[i] = static_cast<float>(fold_in(1, i) % 1000) / 2000 - 0.25F;
    header_[name] = {
        {"dtype", "F32"}, {"shape", dims}, {"data_offsets", {4 * start, 4 * values_.size()}}};
  }

  void add_layer(const std::string& name, const std::vector<int64_t>& dims, int64_t outputs) {
    add(name + ".weight", dims);
    add(name + ".bias", {outputs});
  }

  void save(const std::string& header, std::string_view values) {
    const std::vector<uint64_t> length = {header.size()};
    write("hub/model.safetensors", std::string(bytes_of(length)) + header + std::string(values));
  }

  void save() { save(header_.dump(), bytes_of(values_)); }

  // Rounds the values to multiples of 1/256, and saves them in a type that has those.
  void save_rounded(Storage storage) {
    for (float& value : values_) value = std::round(value * 256) / 256;
    if (storage == Storage::f32) return save();
    nlohmann::json header = header_;
    for (nlohmann::json& entry : header) {
      entry["dtype"] = safetensors_type(storage);
      for (nlohmann::json& offset : entry["data_offsets"]) offset = offset.get<size_t>() / 2;
    }
    std::vector<uint16_t> halves(values_.size());
    std::ranges::transform(values_, halves.begin(),
                           storage == Storage::bf16 ? to_bfloat16 : to_float16);
    save(header.dump(), bytes_of(halves));
  }

  void write_gpt2(int64_t vocab = 260, int64_t width = 8) {
    write_byte_pairs();
    write("hub/config.json", fmt::format(R"({{"model_type": "gpt2", "n_embd": {}, "n_head": 2,
                                            "n_layer": 1, "n_positions": 16}})",
                                         width));
    add("transformer.wte.weight", {vocab, width});
    add("wpe.weight", {16, width});
    for (const char* norm : {"h.0.ln_1", "h.0.ln_2", "ln_f"}) add_layer(norm, {width}, width);
    add_layer("h.0.attn.c_attn", {width, 3 * width}, 3 * width);
    add_layer("h.0.attn.c_proj", {width, width}, width);
    add_layer("h.0.mlp.c_fc", {width, 4 * width}, 4 * width);
    add_layer("h.0.mlp.c_proj", {4 * width, width}, width);
    save();
  }

  double loss_with(const std::string& flags) {
    write("text.txt", sample_text(600));
    return nlohmann::json::parse(output_of("headway eval model text.txt --json " + flags))
        .at("loss");
  }

  // Makes that GPT-2 choose `token` after any text, by a wide margin.
  void favour(TokenId token) {
    const auto start = [&](const char* name) {
      return header_[name]["data_offsets"][0].get<int64_t>() / 4;
    };
    std::fill_n(values_.begin() + start("ln_f.weight"), 8, 0.0F);
    values_[start("ln_f.bias")] = 1;
    values_[start("transformer.wte.weight") + int64_t{8} * token] = 50;
    save();
  }

  // Adds to one of the folder's JSON files.
  void patch(const std::string& name, const std::string& keys) {
    const std::string file = path("hub/" + name);
    auto all = nlohmann::json::parse(fs::exists(file) ? read_file(file) : "{}");
    all.update(nlohmann::json::parse(keys));
    write("hub/" + name, all.dump());
  }

  std::string generated(const std::string& flags) {
    return nlohmann::json::parse(output_of("headway generate model --json " + flags)).at("text");
  }

  GenerationDefaults imported_defaults() {
    import();
    return open_model(path("model")).model.generation;
  }

  void import() {
    Recorder recorder;
    fs::remove_all(path("model"));
    app::import_folder({path("hub"), path("model")}, {"cpu", 1}, recorder);
  }

  std::string output_of(const std::string& script) {
    const Outcome outcome = Process(script, path("")).wait();
    EXPECT_EQ(outcome.status, 0) << script << "\n" << outcome.err;
    return outcome.out;
  }

  // The values in a row of one of the folder's matrices, and of the model's.
  std::vector<float> theirs(const std::string& name, int64_t first, int64_t count, int64_t step) {
    std::vector<float> values(count);
    for (int64_t i = 0; i < count; ++i)
      values[i] = values_[header_[name]["data_offsets"][0].get<size_t>() / 4 + first + i * step];
    return values;
  }

  std::vector<float> ours(const std::string& name, int64_t count) {
    const File file = File::open(path("model/model.safetensors"));
    std::vector<float> values(count);
    file.read_at(read_tensor_header(file).entries.at(name).offset,
                 reinterpret_cast<char*>(values.data()), 4 * count);
    return values;
  }

  nlohmann::json header_;
  std::vector<float> values_;
};

TEST_F(Import, Gpt2BecomesAModelLikeAnyOther) {
  write_gpt2();
  import();
  EXPECT_EQ(ours("blocks.0.k.weight", 8), theirs("h.0.attn.c_attn.weight", 8, 8, 1));
  EXPECT_EQ(open_model(path("model")).model.tokenizer.encode("he the's  t<|endoftext|>"),
            (Ids{256, 258, '\'', 's', ' ', 257, 259}));
  write("text.txt", sample_text(4000));
  EXPECT_THAT(output_of("headway generate model --prompt the --tokens 3 && "
                        "headway arch check model/model.arch --context 16 && "
                        "headway train text.txt --from model --steps 2 --out more && "
                        "headway eval more text.txt"),
              HasSubstr("bits per byte"));
}

TEST_F(Import, AQwenKeepsItsTemplateAndItsPenalty) {
  write_byte_pairs();
  write("hub/config.json", R"({"model_type": "qwen2", "hidden_size": 8, "num_attention_heads": 4,
    "num_key_value_heads": 2, "num_hidden_layers": 1, "intermediate_size": 6, "tie_word_embeddings": true,
    "rope_parameters": {"rope_theta": 500.0}, "architectures": ["Qwen2ForCausalLM"]})");
  write("hub/generation_config.json", R"({"repetition_penalty": 1.1})");
  write("hub/chat_template.jinja", "{{ messages[-1].content }}:");
  const std::string layer = "model.layers.0.";
  add("model.embed_tokens.weight", {264, 8});
  for (const std::string& norm :
       {layer + "input_layernorm", layer + "post_attention_layernorm", std::string("model.norm")})
    add(norm + ".weight", {8});
  add_layer(layer + "self_attn.q_proj", {8, 8}, 8);
  for (const char* name : {"self_attn.k_proj", "self_attn.v_proj"})
    add_layer(layer + name, {4, 8}, 4);
  add(layer + "self_attn.o_proj.weight", {8, 8});
  for (const char* name : {"mlp.gate_proj.weight", "mlp.up_proj.weight"}) add(layer + name, {6, 8});
  add(layer + "mlp.down_proj.weight", {8, 6});
  save();
  EXPECT_EQ(imported_defaults().repetition_penalty, 1.1);
  EXPECT_EQ(ours("blocks.0.k.weight", 4), theirs(layer + "self_attn.k_proj.weight", 0, 4, 8));
  EXPECT_THAT(read_file(path("model/model.arch")), HasSubstr("rotary_base = 500\n"));
  write("text.txt", sample_text(4000));
  const auto reply = nlohmann::json::parse(
      output_of("headway train text.txt --from model --context 16 --steps 2 --out more >&2 && "
                "headway chat more --prompt he --tokens 3 --json"));
  EXPECT_EQ(reply.at("prompt_tokens"), 2);
}

TEST_F(Import, DistilBertKeepsItsHeadAndItsLabels) {
  write("hub/vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncafe\n##s\n!\n中\n");
  write("hub/config.json", R"({"model_type": "distilbert", "dim": 8, "n_heads": 2, "n_layers": 1,
    "hidden_dim": 8, "max_position_embeddings": 16, "id2label": {"0": "DULL", "1": "KEEN"},
    "architectures": ["DistilBertForSequenceClassification"]})");
  add("embeddings.word_embeddings.weight", {9, 8});
  add("embeddings.position_embeddings.weight", {16, 8});
  add_layer("embeddings.LayerNorm", {8}, 8);
  const std::string layer = "distilbert.transformer.layer.0.";
  for (const char* norm : {"sa_layer_norm", "output_layer_norm"}) add_layer(layer + norm, {8}, 8);
  for (const char* dense : {"attention.q_lin", "attention.k_lin", "attention.v_lin",
                            "attention.out_lin", "ffn.lin1", "ffn.lin2"})
    add_layer(layer + dense, {8, 8}, 8);
  add_layer("pre_classifier", {8, 8}, 8);
  add_layer("classifier", {2, 8}, 2);
  values_.back() = 50;
  save();
  import();
  EXPECT_EQ(ours("encoder.1.up.weight", 8), theirs(layer + "ffn.lin1.weight", 0, 8, 8));
  EXPECT_EQ(open_model(path("model")).model.tokenizer.encode("CAFÉS!中x [MASK]"),
            (Ids{5, 6, 7, 8, 1, 4}));
  EXPECT_THAT(output_of("echo cafes | headway predict model"), HasSubstr("cafes,KEEN,1.0000"));
}

TEST_F(Import, UnigramsAreTheLikeliestSplit) {
  write("hub/tokenizer.json", R"({"model": {"vocab": [["<pad>", 0], ["</s>", 0], ["<unk>", 0],
    ["▁", -2], ["a", -3], ["b", -3], ["▁a", -4], ["ab", -1], ["▁ab", -9]]}})");
  const Tokenizer tokenizer = formats::read_tokenizer(path("hub"), "unigram");
  EXPECT_EQ(tokenizer.encode(R"(ab  aa ??</s>)"), (Ids{3, 7, 6, 4, 3, 2, 1}));
  EXPECT_EQ(tokenizer.decode(Ids{3, 7, 6, 1}), " ab a");
}

TEST_F(Import, WeightsKeepTheirTypeAndGiveTheSameResults) {
  write_gpt2(260, 40);
  save_rounded(Storage::f32);
  import();
  const auto whole = static_cast<double>(fs::file_size(path("model/model.safetensors")));
  const double loss = loss_with("");
  const std::string text = generated("--seed 1 --tokens 40");
  for (const Storage storage : {Storage::f16, Storage::bf16}) {
    save_rounded(storage);
    import();
    EXPECT_LT(static_cast<double>(fs::file_size(path("model/model.safetensors"))), 0.52 * whole);
    EXPECT_EQ(loss_with(""), loss);
    EXPECT_EQ(loss_with("--weights f32"), loss);
    EXPECT_EQ(generated("--seed 1 --tokens 40"), text);
  }

  write("more.txt", sample_text(5000));
  output_of("headway train more.txt --from model --steps 2 --out adapted");
  const File adapted = File::open(path("adapted/model.safetensors"));
  for (const auto& [name, entry] : read_tensor_header(adapted).entries)
    EXPECT_EQ(entry.type, "F32");

  const std::string stored = read_file(path("model/model.safetensors"));
  write("model/model.safetensors", replace_all(stored, R"("BF16")", R"( "F16")"));
  EXPECT_THAT(Process("headway generate model", path("")).wait().err, HasSubstr("checksum"));
}

TEST_F(Import, MatricesOfSixteenBitsAreUsedWhereTheyLieInTheFile) {
  write_gpt2(288, 64);
  auto vocab = nlohmann::json::parse(read_file(path("hub/vocab.json")));
  for (int id = 260; id < 288; ++id) vocab[fmt::format("spare{}", id)] = id;
  write("hub/vocab.json", vocab.dump());
  save_rounded(Storage::f32);
  import();
  const auto results = [&] {
    write("more.txt", sample_text(5000));
    output_of("headway train more.txt --from model --steps 2 --out adapted --overwrite");
    return std::tuple(loss_with(""), loss_with("--weights f32"), loss_with("--weights q8"),
                      generated("--seed 1 --tokens 40"),
                      read_file(path("adapted/model.safetensors")));
  };
  const auto plain = results();
  const auto is_mapped = [&] {
    return read_file("/proc/self/maps").find(fs::canonical(path("model")).string()) !=
           std::string::npos;
  };
  for (const Storage storage : {Storage::f16, Storage::bf16}) {
    save_rounded(storage);
    import();
    EXPECT_TRUE(results() == plain);
    EXPECT_THAT(read_file(path("model/model.safetensors")),
                AllOf(HasSubstr("row-panels"), HasSubstr("column-panels")));
    EXPECT_FALSE(is_mapped());
    const Workspace weights = open_model(path("model")).load_for_inference(make_cpu_backend());
    EXPECT_TRUE(is_mapped());
  }
}

TEST_F(Import, FewerBitsGiveNearlyTheSameLoss) {
  write_gpt2(260, 40);
  import();
  const double loss = loss_with("");
  for (const auto& [type, most] : {std::pair{"bf16", 0.002}, {"q8", 0.005}, {"q4", 0.05}}) {
    const std::string flag = std::string("--weights ") + type;
    EXPECT_THAT(std::abs(loss_with(flag) - loss), AllOf(::testing::Gt(0), ::testing::Lt(most)))
        << type;
    EXPECT_EQ(generated(flag + " --seed 1 --threads 1"), generated(flag + " --seed 1 --threads 3"));
  }
  EXPECT_NE(loss_with("--weights q4"), loss_with("--weights q8"));
  const auto error_of = [&](const std::string& flags) {
    return Process("headway generate model " + flags, path("")).wait().err;
  };
  EXPECT_THAT(error_of("--weights int8"), HasSubstr("f32, bf16, q8 or q4, not 'int8'"));
  EXPECT_THAT(error_of("--weights q8 --device reference"), HasSubstr("is for the CPU"));
}

TEST_F(Import, AHeaderThatLiesIsRefusedAndNothingIsWritten) {
  write_gpt2();
  const nlohmann::json honest = header_;
  for (const char* lie : {R"({"shape": [16, 9]})", R"({"shape": [4611686018427387904, 8]})",
                          R"({"shape": [-16, -8]})", R"({"data_offsets": [0, 512]})",
                          R"({"data_offsets": [99999488, 100000000]})",
                          R"({"data_offsets": [8832, 8320]})", R"({"dtype": "F16"})"}) {
    header_ = honest;
    header_["wpe.weight"].update(nlohmann::json::parse(lie));
    save();
    EXPECT_THAT(refusal_of([&] { import(); }), HasSubstr("model.safetensors")) << lie;
  }
  header_ = honest;
  header_["wpe.weight"]["shape"] = {8, 16};
  save();
  EXPECT_THAT(refusal_of([&] { import(); }), HasSubstr("wpe.weight has the shape"));
  write("hub/model.safetensors", std::string(8, '\x7F') + "{}");
  EXPECT_THAT(refusal_of([&] { import(); }), HasSubstr("model.safetensors"));
  EXPECT_FALSE(fs::exists(path("model/config.json")));
}

TEST_F(Import, WhatIsNotSupportedIsRefusedByName) {
  for (const auto& [config, name] :
       {std::pair{R"({"model_type": "mamba"})", "'mamba'"},
        {R"({"model_type": "llama", "rope_parameters": {"rope_type": "yarn"}})",
         "rope_parameters.rope_type is \"yarn\""},
        {R"({"model_type": "llama", "rope_scaling": {"type": "linear"}})", "rope_scaling.factor"},
        {R"({"model_type": "qwen2", "num_attention_heads": 6, "num_key_value_heads": 4})",
         "num_key_value_heads"},
        {R"({"model_type": "bert", "hidden_act": "mish"})", "hidden_act is \"mish\""},
        {R"({"model_type": "bert", "architectures": ["BertForTokenClassification"]})",
         "BertForTokenClassification"}}) {
    write("hub/config.json", config);
    EXPECT_THAT(refusal_of([&] { import(); }), HasSubstr(name));
  }
  write_gpt2();
  write("hub/tokenizer_config.json", R"({"tokenizer_class": "BertJapaneseTokenizer"})");
  EXPECT_THAT(refusal_of([&] { import(); }), HasSubstr("BertJapaneseTokenizer"));
}

TEST_F(Import, AnAddedTokenCanBeGeneratedAndBeAStop) {
  write_gpt2(261);
  patch("tokenizer_config.json",
        R"({"added_tokens_decoder": {"260": {"content": "<né w>", "special": true}}})");
  favour(260);
  import();
  EXPECT_EQ(generated("--prompt x --tokens 2"), "<né w><né w>");
  EXPECT_EQ(generated("--prompt x --tokens 2 --stop '<né w>'"), "");
}

TEST_F(Import, ASpecialTokenOfTheVocabularyKeepsItsText) {
  write_byte_pairs();
  patch("vocab.json", R"({"<a▁turn>": 260})");
  patch("special_tokens_map.json", R"({"sep_token": "<a▁turn>"})");
  const Tokenizer tokenizer = formats::read_tokenizer(path("hub"), "byte-pairs");
  EXPECT_EQ(tokenizer.encode("he<a▁turn>"), (Ids{256, 260}));
  EXPECT_EQ(tokenizer.piece(260), "<a▁turn>");
}

TEST_F(Import, EveryEndTokenEndsTheText) {
  write_gpt2();
  favour('?');
  patch("config.json", R"({"eos_token_id": 63})");
  import();
  EXPECT_EQ(generated("--prompt x --tokens 2"), "");
  patch("generation_config.json", R"({"eos_token_id": [259, 46, 63]})");
  import();
  EXPECT_THAT(output_of("headway generate model --prompt x --json"), HasSubstr("end_of_document"));
  // It prevails over config.json, and an id beyond the vocabulary ends nothing.
  patch("generation_config.json", R"({"eos_token_id": [46, 50256]})");
  import();
  EXPECT_EQ(generated("--prompt x --tokens 2"), "??");
}

TEST_F(Import, APromptKeepsItsStartAndItsSpecialTokens) {
  write_gpt2();
  patch("generation_config.json", R"({"bos_token_id": 35})");
  import();
  const Model model = open_model(path("model")).model;
  EXPECT_EQ(Continuation(model, {}).next()[0], '#');
  const OpenPrompt prompt = open_prompt(model.tokenizer, "h<|endoftext|>");
  EXPECT_EQ(prompt.settled, (Ids{'h', 259}));
}

TEST_F(Import, TheFoldersSettingsAreDefaultsThatFlagsOverride) {
  write_gpt2();
  favour('z');
  patch("generation_config.json", R"({"max_length": 5})");
  import();
  EXPECT_EQ(generated("--prompt xy"), "zzz");
  EXPECT_THAT(Process("headway generate model --prompt xyxyx", path("")).wait().err,
              HasSubstr("max_length"));
  patch("generation_config.json",
        R"({"max_new_tokens": 30, "do_sample": true, "temperature": 100})");
  import();
  const std::string greedy(30, 'z');
  EXPECT_NE(generated("--prompt x --seed 1"), greedy);
  EXPECT_EQ(generated("--prompt x --seed 1"),
            generated("--prompt x --seed 1 --top-k 50 --temperature 100"));
  EXPECT_EQ(generated("--prompt x --temperature 0"), greedy);
  EXPECT_EQ(generated("--prompt x --top-k 1 --tokens 2"), "zz");
  patch("generation_config.json", R"({"top_p": 0.001, "stop_strings": "zzz"})");
  import();
  EXPECT_EQ(generated("--prompt x"), "");
  EXPECT_EQ(generated("--prompt x --stop q"), greedy);
}

TEST_F(Import, OnlyChosenSettingsBecomeDefaults) {
  write_gpt2();
  patch("config.json", R"({"max_length": 20, "do_sample": false, "top_k": 50, "temperature": 1.0,
    "repetition_penalty": 1.0, "bad_words_ids": null, "pruned_heads": {}, "a_later_switch": false})");
  EXPECT_FALSE(imported_defaults().temperature);
  EXPECT_THAT(read_file(path("model/config.json")), Not(HasSubstr("\"generation\"")));
  patch("config.json", R"({"do_sample": true, "temperature": 0.5})");
  EXPECT_EQ(imported_defaults().temperature, 0.5);
  patch("generation_config.json", R"({"do_sample": false})");
  EXPECT_EQ(imported_defaults().temperature, 0);
}

TEST_F(Import, ATranslatorTakesItsBeamAndRefusesTheRest) {
  write("hub/tokenizer.json", R"({"model": {"vocab": [["<pad>", 0], ["</s>", 0], ["<unk>", 0]]}})");
  const auto read = [&](const char* keys) {
    write("hub/generation_config.json", keys);
    return formats::read_generation(path("hub"), formats::Config(path("hub/config.json")),
                                    "translator", formats::read_tokenizer(path("hub"), "unigram"));
  };
  EXPECT_EQ(read(R"({"num_beams": 2, "eos_token_id": 1, "decoder_start_token_id": 0})").beam, 2);
  for (const char* keys :
       {R"({"eos_token_id": [1, 2]})", R"({"do_sample": true})", R"({"max_length": 64})",
        R"({"decoder_start_token_id": 1})", R"({"length_penalty": 2})", R"({"num_beams": 99})"}) {
    const std::string key = nlohmann::json::parse(keys).begin().key();
    EXPECT_THAT(refusal_of([&] { read(keys); }), HasSubstr("whose " + key + " is"));
  }
}

TEST_F(Import, AKeyThatIsNotHonouredIsRefusedWithItsFile) {
  write_gpt2();
  const std::string config = read_file(path("hub/config.json"));
  for (const auto& [file, keys] : std::vector<std::pair<std::string, std::string>>{
           {"config.json", R"({"quantization_config": {"bits": 4}})"},
           {"config.json", R"({"pruned_heads": {"0": [1]}})"},
           {"config.json", R"({"scale_attn_weights": false})"},
           {"config.json", R"({"scale_attn_by_inverse_layer_idx": true})"},
           {"config.json", R"({"hidden_size": 16})"},
           {"config.json", R"({"vocab_size": 300})"},
           {"config.json", R"({"no_repeat_ngram_size": 3})"},
           {"config.json", R"({"tokenizer_class": "T5Tokenizer"})"},
           {"generation_config.json", R"({"repetition_penalty": 0})"},
           {"generation_config.json", R"({"num_beams": 4})"},
           {"generation_config.json", R"({"suppress_tokens": [5]})"},
           {"generation_config.json", R"({"eos_token_id": "end"})"},
           {"generation_config.json", R"({"top_p": 2})"},
           {"generation_config.json", R"({"never_heard_of": 0})"},
           {"tokenizer_config.json", R"({"add_bos_token": true})"},
           {"tokenizer_config.json", R"({"add_prefix_space": true})"},
           {"tokenizer_config.json", R"({"do_lower_case": true})"},
           {"tokenizer_config.json", R"({"split_special_tokens": true})"},
           {"tokenizer_config.json", R"({"pad_token": "<absent>"})"},
           {"special_tokens_map.json", R"({"eos_token": "<absent>"})"},
           {"special_tokens_map.json", R"({"image_token": "he"})"},
           {"added_tokens.json", R"({"<taken>": 5})"},
           {"added_tokens.json", R"({"he": 260})"}}) {
    patch(file, keys);
    const std::string key = nlohmann::json::parse(keys).begin().key();
    EXPECT_THAT(refusal_of([&] { import(); }),
                AllOf(HasSubstr("/" + file + ":"), HasSubstr("whose " + key + " is")));
    fs::remove(path("hub/" + file));
    write("hub/config.json", config);
  }
  write("hub/config.json", R"({"model_type": "t5", "dense_act_fn": "gelu"})");
  EXPECT_THAT(refusal_of([&] { import(); }), HasSubstr("dense_act_fn"));
}

}  // namespace
}  // namespace headway::testing
