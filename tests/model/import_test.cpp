// `import`, on tiny folders in Hugging Face's layout. tests/parity has the real ones.
#include "app/import.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "backend/cpu/cpu.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "helpers/process.h"
#include "helpers/training.h"
#include "model/formats/tokenizer_files.h"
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

  void save() {
    const std::string header = header_.dump();
    const std::vector<uint64_t> length = {header.size()};
    write("hub/model.safetensors",
          std::string(bytes_of(length)) + header + std::string(bytes_of(values_)));
  }

  void write_gpt2() {
    write_byte_pairs();
    write("hub/config.json",
          R"({"model_type": "gpt2", "n_embd": 8, "n_head": 2, "n_layer": 1, "n_positions": 16})");
    add("transformer.wte.weight", {260, 8});
    add("wpe.weight", {16, 8});
    for (const char* norm : {"h.0.ln_1", "h.0.ln_2", "ln_f"}) add_layer(norm, {8}, 8);
    add_layer("h.0.attn.c_attn", {8, 24}, 24);
    add_layer("h.0.attn.c_proj", {8, 8}, 8);
    add_layer("h.0.mlp.c_fc", {8, 32}, 32);
    add_layer("h.0.mlp.c_proj", {32, 8}, 8);
    save();
  }

  void import() {
    Recorder recorder;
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
  const Tokenizer tokenizer = importer::read_tokenizer(path("hub"), "unigram");
  EXPECT_EQ(tokenizer.encode(R"(ab  aa ??</s>)"), (Ids{3, 7, 6, 4, 3, 2, 1}));
  EXPECT_EQ(tokenizer.decode(Ids{3, 7, 6, 1}), " ab a");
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
       {std::pair{R"({"model_type": "llama"})", "'llama'"},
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

}  // namespace
}  // namespace headway::testing
