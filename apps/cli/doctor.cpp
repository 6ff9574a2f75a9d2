// The doctor: the library's report on the machine, and what the command can add about downloads and a model.
#include <cctype>

#include "cli/commands.h"
#include "cli/library.h"
#include "cli/locate.h"
#include "common/output.h"
#include "common/text.h"
#include "hub/settings.h"
#include "os/http.h"
#include "os/process.h"

namespace lodger::app {
namespace {

class Report {
 public:
  Report() {
    const Json machine = Json::Parse(Unbroken(Doctor), "The library's report");
    for (const auto& [key, value] : machine.Members()) {
      if (key != "ok" && key != "problems") Add(key, value.Dump());
    }
    for (const Json& problem : machine["problems"].Items()) problems_.push_back(problem.Dump());
  }

  void Add(std::string_view key, std::string_view value) { members_.Add(key, value); }

  void AddProblem(std::string_view what, std::string_view why, std::string_view fix) {
    problems_.push_back(
        JsonObject().Add("what", JsonString(what)).Add("why", JsonString(why)).Add("fix", JsonString(fix)).Dump());
  }

  std::string Dump() const {
    return JsonObject(members_)
        .Add("ok", problems_.empty() ? "true" : "false")
        .Add("problems", JsonArray(problems_))
        .Dump();
  }

 private:
  JsonObject members_;
  std::vector<std::string> problems_;
};

// The endpoint may hold a password, or name a private server, so only its presence is told.
void ExamineHub(Report& report) {
  JsonObject hub;
  try {
    hub.Add("cache", JsonString(hub::CacheFolder()));
    hub.Add("offline", hub::IsOffline() ? "true" : "false");
    hub.Add("has_token", hub::Token().empty() ? "false" : "true");
    hub.Add("has_endpoint", os::Environment("HF_ENDPOINT").empty() ? "false" : "true");
    if (!hub::IsOffline()) {
      hub::Endpoint();
      const os::HttpClient client(hub::TimeoutSeconds());
    }
  } catch (const Failure& failure) {
    report.AddProblem("Models cannot be downloaded.", failure.what(),
                      "Mend that, or set HF_HUB_OFFLINE=1 and use models that are already on this machine.");
  }
  report.Add("hub", hub.Dump());
}

void ExamineModel(const Arguments& arguments, Report& report) {
  try {
    const hub::Need need = NeedToInspect(arguments);
    const Json model = BriefDescription(OpenModel(arguments, need));
    JsonObject facts;
    for (const char* key : {"format", "architecture", "parameters", "runnable", "context", "memory", "warnings"}) {
      facts.Add(key, model[key].Dump());
    }
    report.Add("model", facts.Dump());
    if (need == hub::Need::kText && model["parameters"].Count() == 0) {
      report.AddProblem("The model could not be checked.", "Its weights are not downloaded.",
                        "Run `lodger pull " + arguments.model + "`.");
    } else if (!model["runnable"].Flag()) {
      report.AddProblem("The model cannot run.", model["problem"].Text(), "Mend that, or choose another model.");
    } else if (model["memory"]["verdict"].Text() == "too_large") {
      report.AddProblem("The model does not fit in memory.", model["memory"]["advice"].Text(),
                        "Try --quant q4_k_m, or a smaller model.");
    }
  } catch (const UsageError&) {
    throw;
  } catch (const std::runtime_error& error) {
    report.AddProblem("The model cannot be opened.", error.what(), "Mend that, or choose another model.");
  }
}

// Replaces `secret` wherever it is not merely the start of a longer name.
void Hide(std::string& text, std::string secret, const std::string& mark) {
  while (secret.ends_with('/') || secret.ends_with('\\')) secret.pop_back();
  if (secret.find_first_of("/\\:@") == std::string::npos) return;  // a bare word would match ordinary ones
  for (size_t at = 0; (at = text.find(secret, at)) != std::string::npos; ++at) {
    if (std::isalnum(static_cast<unsigned char>(text[at + secret.size()])) != 0) continue;
    text.replace(at, secret.size(), mark);
    at += mark.size() - 1;
  }
}

// A message may quote the endpoint or a proxy, password and all, and paths give away the user's name.
std::string WithoutPrivateParts(std::string text) {
  for (const std::string name :
       {"HF_ENDPOINT", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"}) {
    Hide(text, os::Environment(name), "<" + name + ">");
    Hide(text, OneLine(os::Environment(name)), "<" + name + ">");
  }
  try {
    Hide(text, os::HomeFolder(), "~");
  } catch (const Failure&) {
    // There is no home folder to hide.
  }
  return text;
}

std::string DumpWithoutPrivateParts(const Json& value) {
  if (value.is_string()) return JsonString(WithoutPrivateParts(value.Text()));
  if (value.is_array()) {
    std::vector<std::string> items;
    for (const Json& item : value.Items()) items.push_back(DumpWithoutPrivateParts(item));
    return JsonArray(items);
  }
  if (!value.is_object()) return value.Dump();
  JsonObject members;
  for (const auto& [key, member] : value.Members()) members.Add(key, DumpWithoutPrivateParts(member));
  return members.Dump();
}

std::string ListOf(const Json& names) {
  std::vector<std::string> parts;
  for (const Json& name : names.Items()) parts.push_back(name.Text());
  return Join(parts, ", ");
}

void PrintReport(const Json& report) {
  std::vector<std::vector<std::string>> rows;
  const auto row = [&](const std::string& name, const std::string& text) {
    rows.push_back({name, OneLine(text, SIZE_MAX)});
  };
  const auto size = [](const Json& bytes) { return bytes.is_null() ? "an unknown amount" : ByteSize(bytes.Count()); };
  const Json build = report["build"];
  const Json cpu = report["cpu"];
  const Json hub = report["hub"];
  row("Lodger",
      build["version"].Text() + " for " + build["architecture"].Text() + ", built by " + build["compiler"].Text());
  row("System", report["system"].Text());
  row("CPU", (cpu["name"].Text().empty() ? "" : cpu["name"].Text() + ", ") + Grouped(cpu["cpus"].Count()) +
                 " usable, " + Grouped(cpu["threads"].Count()) + " used by default");
  row("Kernels", (cpu["instruction_set"].is_null() ? "none" : cpu["instruction_set"].Text()) + " (this CPU runs " +
                     ListOf(cpu["features"]) + "; the build has " + ListOf(build["instruction_sets"]) + ")");
  row("Memory", size(report["memory"]["available_bytes"]) + " available");
  for (const Json& device : report["devices"].Items()) {
    row("Device " + device["name"].Text(),
        (device["usable"].Flag() ? "Usable. " : "Not usable. ") + device["reason"].Text());
    if (!device["note"].is_null()) row("", device["note"].Text());
    if (device["product"].is_null()) continue;
    row("", device["product"].Text() + " (" + device["kind"].Text() + "), " + size(device["memory_bytes"]) + ", " +
                device["driver"].Text());
    row("", "Optional features: " + (device["features"].Items().empty() ? "none" : ListOf(device["features"])));
  }
  if (!report["default_device"].is_null()) row("Default device", report["default_device"].Text());
  const Json cache = report["cache"];
  row("Packed weights",
      cache.is_null() ? "not kept" : cache["folder"].Text() + ", " + size(cache["free_bytes"]) + " free");
  row("Downloads", hub["cache"].Text() + (hub["has_token"].Flag() ? ", with a token" : ", no token") +
                       (hub["has_endpoint"].Flag() ? ", HF_ENDPOINT set" : "") +
                       (hub["offline"].Flag() ? ", offline" : ""));
  if (const Json model = report["model"]; model["runnable"].Flag()) {
    row("Model", model["architecture"].Text() + ", " + model["format"].Text() + ", " +
                     Grouped(model["parameters"].Count()) + " parameters, a context of " +
                     Grouped(model["context"].Count()));
    row("", model["memory"]["advice"].Text());
    for (const Json& warning : model["warnings"].Items()) row("", warning.Text());
  }
  Print(Table(rows));
  for (const Json& problem : report["problems"].Items()) {
    Print(Printable("\nProblem: " + problem["what"].Text() + "\n    Why: " + problem["why"].Text() +
                    "\n    Fix: " + problem["fix"].Text() + "\n"));
  }
  if (report["ok"].Flag()) Print("\nNo problems found.\n");
}

}  // namespace

void DoctorCommand(const Arguments& arguments) {
  const bool has_options = arguments.machine.Dump() != "{}" || arguments.context || arguments.quant || arguments.kv ||
                           arguments.draft || !arguments.lora.empty();
  if (arguments.model.empty() && has_options) throw UsageError("The loading options need a MODEL to apply to.");
  Report findings;
  ExamineHub(findings);
  if (!arguments.model.empty()) ExamineModel(arguments, findings);
  const std::string text = DumpWithoutPrivateParts(Json::Parse(findings.Dump(), "The findings"));
  const Json report = Json::Parse(text, "The report");
  if (arguments.json) {
    PrintJson(text);
  } else {
    PrintReport(report);
  }
  if (!report["ok"].Flag()) throw Failure("The doctor found something to fix.");
}

}  // namespace lodger::app
