// Faults while a model is opened, described and loaded.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "faults/scenarios.h"

namespace lodger::faults {
namespace {

Scenario Loading(const std::string& path, const std::string& options) {
  return [=](Trial& trial, const std::string& /*folder*/) {
    lodger_model model = 0;
    trial.Exposed([&] { model = trial.Load(path, options); });
    return AnswerAndRelease(trial, model);
  };
}

TEST_F(Faults, LoadingAGgufFile) {
  EXPECT_TRUE(SurvivesFaults({Need::kMemory, Need::kFile, Need::kThread},
                             Loading(tiny.gguf, R"({"threads": 2, "no_cache": true})")));
}

TEST_F(Faults, LoadingAFolderAndQuantisingIt) {
  EXPECT_TRUE(SurvivesFaults({Need::kMemory, Need::kFile, Need::kTransfer, Need::kThread},
                             Loading(tiny.folder, With(kOneThread, "quant", "q8_0"))));
}

TEST_F(Faults, LoadingAHybridModelFromShards) {
  EXPECT_TRUE(SurvivesFaults({Need::kMemory, Need::kFile}, Loading(tiny.hybrid, std::string(kOneThread))));
}

TEST_F(Faults, LoadingWithADraftModelAndAnAdapter) {
  const std::string options = With(With(kOneThread, "draft", tiny.gguf), "lora", tiny.adapter);
  EXPECT_TRUE(SurvivesFaults({Need::kMemory, Need::kFile}, Loading(tiny.gguf, options)));
}

TEST_F(Faults, OpeningADescriptorAndDescribingIt) {
  const int descriptor = open(tiny.gguf.c_str(), O_RDONLY);
  EXPECT_TRUE(SurvivesFaults({Need::kMemory, Need::kFile}, [&](Trial& trial, const std::string& /*folder*/) {
    lodger_model model = 0;
    Json description;
    trial.Exposed([&] {
      trial.Call([&] {
        return LODGER(model_open_descriptor)(descriptor, 0, 0, kOneThread.data(), kOneThread.size(), &model);
      });
      description = trial.Describe(model, R"({"plan": true})");
    });
    description.Set("memory", nullptr);  // what is available changes, and need not be known
    return description.Dump() + AnswerAndRelease(trial, model);
  }));
  close(descriptor);
}

TEST_F(Faults, AddingAnAdapter) {
  const std::string lora = Json(tiny.adapter).Dump();
  EXPECT_TRUE(SurvivesFaults({Need::kMemory, Need::kFile, Need::kTransfer}, [&](Trial& trial, const std::string&) {
    const lodger_model model = trial.Load(tiny.gguf, kOneThread);
    std::string added;
    trial.Exposed([&] {
      added = trial.Fetch(
          [&](lodger_buffer** out) { return LODGER(model_add_lora)(model, lora.data(), lora.size(), out); });
    });
    const std::string adapted = Substance(trial.Generate(model, With(kQuestion, "lora", "adapter")));
    const std::string plain = AnswerAndRelease(trial, model);
    Require(adapted != plain, "the adapter to act");
    return added + adapted + plain;
  }));
}

// The cache is optional, so a load may succeed without it. It must then say so, and must not have spoilt it.
Scenario LoadingThroughTheCache(const std::string& path, bool filled) {
  return [=](Trial& trial, const std::string& folder) {
    const std::string options = With(R"({"threads": 2})", "cache_dir", folder + "/cache");
    if (filled) trial.Release(trial.Load(path, options));
    const lodger_model model = trial.Open(path, options);
    trial.Describe(model);  // which leaves the load nothing but the weights to do
    trial.Exposed([&] { trial.Call([&] { return LODGER(model_load)(model); }); });
    const Json description = trial.Describe(model);
    const Json& backend = *description.Find("backend");
    Require(trial.struck() || *backend.Find("weight_cache") == Json(filled ? "hit" : "written"), "a working cache");
    if (const Json* pack = backend.Find("weight_cache_path")) {
      Require(std::filesystem::exists(pack->AsString("")), "the pack to be there");
    } else {
      Require(description.Find("warnings")->Dump().find("were not cached") != std::string::npos, "a warning");
    }
    const std::string answer = AnswerAndRelease(trial, model);
    return answer + AnswerAndRelease(trial, trial.Open(path, With(options, "threads", 1)));
  };
}

TEST_F(Faults, FillingTheCacheOfPackedWeights) {
  EXPECT_TRUE(SurvivesFaults({Need::kMemory, Need::kThread}, LoadingThroughTheCache(tiny.folder, /*filled=*/false)));
}

TEST_F(Faults, UsingTheCacheOfPackedWeights) {
  EXPECT_TRUE(SurvivesFaults({Need::kMemory, Need::kThread}, LoadingThroughTheCache(tiny.gguf, /*filled=*/true)));
}

}  // namespace
}  // namespace lodger::faults
