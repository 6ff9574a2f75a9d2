// serve: from the command line to a running server, and its orderly end.
#include <algorithm>
#include <thread>

#include "cli/commands.h"
#include "cli/flag_values.h"
#include "cli/input.h"
#include "cli/library.h"
#include "cli/locate.h"
#include "common/output.h"
#include "common/text.h"
#include "os/files.h"
#include "os/process.h"
#include "server/fields.h"
#include "server/service.h"

namespace lodger::app {
namespace {

// With the most requests, a server stays under the usual limit of 1,024 open files.
constexpr size_t kSpareConnections = 384;
constexpr std::chrono::milliseconds kServerTick{50};

server::Clock::duration Seconds(double seconds) {
  return std::chrono::duration_cast<server::Clock::duration>(std::chrono::duration<double>(seconds));
}

server::HttpLimits LimitsOf(const ServeArguments& arguments) {
  const double transfer = std::min(arguments.timeout, 60.0);
  return {.connections = static_cast<size_t>(arguments.max_requests) + kSpareConnections,
          .body_bytes = 16 << 20,
          .all_body_bytes = 128 << 20,
          .idle = Seconds(75),  // longer than nginx keeps a connection, so that it never uses one as it closes
          .transfer = Seconds(transfer),
          .whole_reply = Seconds(arguments.timeout + 2 * transfer)};
}

// A path gives its last part, so that clients learn nothing of the server's folders.
std::string IdOfPath(const std::string& path) {
  std::string name = path.substr(0, path.find_last_not_of(os::kSeparators) + 1);
  name.erase(0, name.find_last_of(os::kSeparators) + 1);
  if (Lowercase(name).ends_with(".gguf")) name.resize(name.size() - 5);
  return name.find_first_not_of('.') == std::string::npos ? "model" : name;
}

// Leaves MODEL, as it was typed, in `path`.
server::ServedModel NameModel(const std::string& word) {
  const NamedPath given = NamedPathOf(word, "Write MODEL or NAME=MODEL");
  const std::optional<hub::Name> name = HubNameOf(given.path);
  if (given.name) return {.id = Printable(*given.name), .path = given.path};
  if (name) return {.id = word, .aliases = {name->repository}, .path = word};
  return {.id = Printable(IdOfPath(word)), .aliases = {word}, .path = word};
}

std::vector<server::ServedModel> NameModels(const std::vector<std::string>& words) {
  std::vector<server::ServedModel> models;
  for (const std::string& word : words) {
    server::ServedModel model = NameModel(word);
    if (std::any_of(models.begin(), models.end(), [&](const auto& other) { return other.id == model.id; })) {
      throw UsageError("Two models would be called " + server::Quoted(model.id) + ". Rename one with NAME=MODEL.");
    }
    models.push_back(std::move(model));
  }
  return models;
}

// Downloads happen here and never later, and a model that cannot run stops the server from starting.
void PrepareModel(Arguments arguments, server::ServedModel& model) {
  arguments.model = model.path;
  model.drop_oldest = arguments.serve.drop_oldest;
  const auto describe = [&] {
    const Location location = LocateModel(arguments, hub::Need::kWeights);
    model.path = location.path;
    model.options = location.options;
    const os::InterruptScope interrupts;  // see Unbroken
    WithFlags([&] { model.Describe(); });
    os::ThrowIfInterrupted();
  };
  // Among several models, --context is for those that generate: few encoders could have a chat's.
  std::optional<std::string> context;
  if (arguments.names.size() > 1) context.swap(arguments.context);
  describe();
  if (context && model.task == "generate") {
    arguments.context = std::move(context);
    describe();
  }
  NoteWarnings(model.description);
}

}  // namespace

void ServeCommand(const Arguments& arguments) {
  const ServeArguments& options = arguments.serve;
  const bool bracketed = options.host.starts_with('[') && options.host.ends_with(']');
  const std::string host = bracketed ? options.host.substr(1, options.host.size() - 2) : options.host;
  const std::string key = options.api_key.value_or(std::string(Trimmed(os::Environment("LODGER_API_KEY"))));
  std::vector<std::string> hosts = options.hosts;
  hosts.push_back(host);
  const server::Guards guards(hosts, options.origins, key);
  if (key.empty() && !server::IsLoopback(host)) {
    Note("Warning: anyone who can reach " + host + " can use this server. Set LODGER_API_KEY or --api-key.");
  }
  std::vector<server::ServedModel> models = NameModels(arguments.names);
  if (arguments.template_file) models.front().chat_template = ReadChatTemplate(*arguments.template_file);
  // The port is taken first, so that a slip costs no download.
  auto listener = std::make_unique<server::HttpServer>(host, options.port, LimitsOf(options));
  Arguments loading = arguments;
  for (server::ServedModel& model : models) {
    PrepareModel(loading, model);
    // An adapter or a draft suits one model, which is the first.
    loading.lora.clear();
    loading.draft.reset();
  }

  server::Metrics metrics;
  server::ModelPool pool(std::move(models), options.memory_bytes, metrics);
  pool.Acquire(pool.models().front(), os::ThrowIfInterrupted,
               [](const Model& model) { Watch(model, "Loading", [&] { model.Load(); }); });
  server::Workload workload{pool, metrics, static_cast<size_t>(options.max_requests), Seconds(options.timeout)};
  const server::Service service(guards, workload);

  const os::ShutdownScope signals;
  {
    const std::unique_ptr<server::HttpServer> http = std::move(listener);  // it must end before the service does
    http->Start([&](server::Exchange& exchange) { return service.Answer(exchange); });
    for (const server::ServedModel& model : pool.models()) Note("Serving " + model.id + ".");
    const bool is_ipv6 = host.find(':') != std::string::npos;
    Print("http://" + (is_ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(http->port()) + "\n");
    while (!os::InterruptPending()) {
      if (options.unload_after > 0) pool.UnloadIdle(Seconds(options.unload_after));
      std::this_thread::sleep_for(kServerTick);
    }
    workload.draining = true;
    if (workload.active > 0) Note("Finishing the requests in progress. A second signal stops at once.");
    while (workload.active > 0) std::this_thread::sleep_for(kServerTick);
  }
  if (!os::TerminationPending()) throw Interrupted();
}

}  // namespace lodger::app
