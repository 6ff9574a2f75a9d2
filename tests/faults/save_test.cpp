// Faults while a conversation or a model is saved over an older file, and while a conversation is restored.
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "faults/scenarios.h"

namespace lodger::faults {
namespace {

Json SaveChat(Trial& trial, lodger_model model, const std::string& path, std::string_view request) {
  return trial.FetchJson([&](lodger_buffer** out) {
    return LODGER(conversation_save)(model, path.data(), path.size(), request.data(), request.size(), out);
  });
}

TEST_F(Faults, SavingAConversation) {
  EXPECT_TRUE(
      SurvivesFaults({Need::kMemory, Need::kFile, Need::kTransfer}, [&](Trial& trial, const std::string& folder) {
        const std::string link = folder + "/link";
        const std::string file = folder + "/chat";
        std::filesystem::create_symlink("chat", link);
        const lodger_model model = trial.Load(tiny.hybrid, kOneThread);
        SaveChat(trial, model, link, R"({"messages": []})");
        trial.Generate(model, kQuestion);
        Json report;
        trial.Exposed([&] { report = SaveChat(trial, model, link, kQuestion); });
        Require(*report.Find("saved_tokens") != Json(0), "the state to be saved");
        Require(ModeOfLastNewFile() == 0600, "the file to be private from its first moment");
        Require(std::filesystem::is_symlink(link), "the link to stay");
        return report.Dump() + FileContents(file) + AnswerAndRelease(trial, model);
      }));
}

TEST_F(Faults, RestoringAConversation) {
  EXPECT_TRUE(SurvivesFaults({Need::kMemory, Need::kFile}, [&](Trial& trial, const std::string& folder) {
    const std::string file = folder + "/chat";
    const lodger_model model = trial.Load(tiny.hybrid, kOneThread);
    trial.Generate(model, kQuestion);
    SaveChat(trial, model, file, kQuestion);
    trial.Call([&] { return LODGER(model_trim)(model); });
    Json restored;
    trial.Exposed([&] {
      restored = trial.FetchJson([&](lodger_buffer** out) {
        return LODGER(conversation_restore)(model, file.data(), file.size(), nullptr, 0, out);
      });
    });
    const Json reply = trial.Generate(model, kQuestion);
    const bool excused = trial.struck() && *restored.Find("rebuild_reason") == Json("memory");
    Require(excused || *reply.Find("cached_tokens") == *restored.Find("restored_tokens"), "the state to be used");
    Require(excused == (*restored.Find("restored_tokens") == Json(0)), "either the state or a reason");
    trial.Release(model);
    return restored.Find("messages")->Dump() + Substance(reply);
  }));
}

TEST_F(Faults, QuantisingToAFile) {
  EXPECT_TRUE(
      SurvivesFaults({Need::kMemory, Need::kFile, Need::kTransfer}, [&](Trial& trial, const std::string& folder) {
        const std::string file = folder + "/model.gguf";
        std::ofstream(file) << "an older file";
        const lodger_model model = trial.Open(tiny.folder, R"({"threads": 2, "quant": "q8_0"})");
        trial.Exposed([&] { trial.Call([&] { return LODGER(model_save)(model, file.data(), file.size()); }); });
        trial.Release(model);
        return FileContents(file);
      }));
}

}  // namespace
}  // namespace lodger::faults
