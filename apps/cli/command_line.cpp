// The commands, and the arguments of each.
#include "cli/commands.h"
#include "cli/flag_values.h"
#include "cli/syntax.h"
#include "common/failure.h"
#include "common/output.h"
#include "common/text.h"
#include "lodger/lodger.h"

namespace lodger::app {
namespace {

constexpr const char* kGenerating = "Generating";

void DeclareRun(Syntax& syntax, Arguments& a) {
  syntax.Model();
  syntax.Text("PROMPT", "", "Answer this and exit; piped input is added after it", a.prompt);
  syntax.JsonFlag();
  syntax.Planning();
  syntax.Caching();
  syntax.Adapters();
  syntax.Speculation();
  const auto take_stops = [&a](const Values& stops) {
    for (const std::string& stop : stops) CheckedText("--stop", stop);
    a.request.Add("stop", JsonStrings(stops));
  };
  const auto take_logprobs = [&a](const std::string& count) {
    a.logprobs = true;
    a.request.Add("logprobs", "true").Add("top_logprobs", NumberOf("--logprobs", count));
  };
  const auto take_variables = [&a](const std::string& text) {
    a.template_variables = ObjectOf("--chat-template-kwargs", text);
  };
  const auto take_parallel = [&a](const std::string& value) {
    a.request.Add("parallel_tool_calls", SwitchOf("--parallel-tool-calls", value));
  };
  const auto take_think = [&a](const std::string& value) {
    a.think = true;
    a.request.Add("think", SwitchOf("--think", value));
  };
  for (CLI::Option* option : {
           syntax.Text("--system", "TEXT", "The system message", a.system),
           syntax.Name("--conversation", "FILE", "Go on from this file, and save to it after each reply",
                       a.conversation),
           syntax.String("--on-full", "error|drop-oldest", "What to do with a chat that outgrows the context",
                         a.request),
           syntax.One("--think", "on|off", "Whether the model reasons before it answers", take_think),
           syntax.Name("--chat-template", "FILE", "Use this Jinja template instead of the model's", a.template_file),
           syntax.One("--chat-template-kwargs", "JSON", "More variables for the template, as an object",
                      take_variables),
           syntax.Flag("--raw", "Continue the text as it is, with no chat template", a.raw),
           syntax.Number("--max-tokens", "N", "End a reply after this many tokens", a.request),
           syntax.Number("--temperature", "X", "0 always takes the likeliest token", a.request),
           syntax.Number("--top-k", "N", "Choose among the N likeliest tokens", a.request),
           syntax.Number("--top-p", "X", "Choose among the likeliest tokens that add up to X", a.request),
           syntax.Number("--min-p", "X", "Drop tokens under X times the best one's probability", a.request),
           syntax.Number("--repeat-penalty", "X", "Above 1 discourages tokens already seen", a.request),
           syntax.Number("--presence-penalty", "X", "Subtracted from tokens already in the reply", a.request),
           syntax.Number("--frequency-penalty", "X", "Subtracted for each time a token is in the reply", a.request),
           syntax.Many("--logit-bias", "ID=BIAS", "Added to a token's logit; may be repeated",
                       [&a](const Values& values) { a.request.Add("logit_bias", LogitBiasOf(values)); }),
           syntax.Number("--seed", "N", "Makes sampling repeatable", a.request),
           syntax.Many("--stop", "TEXT", "End the reply before this text; may be repeated", take_stops),
           syntax.Flag("--ignore-eos", "Go on past end tokens", a.request),
           syntax.One("--logprobs", "K", "With --json: log-probabilities, and the K likeliest tokens", take_logprobs),
       }) {
    option->group(kGenerating);
  }
  CLI::Option* schema = syntax.Name("--schema", "FILE", "Reply with JSON that fits this JSON Schema", a.schema);
  CLI::Option* grammar = syntax.Name("--grammar", "FILE", "Reply as this GBNF grammar allows", a.grammar);
  CLI::Option* pattern = syntax.Text("--regex", "PATTERN", "Reply with text that matches", a.regex);
  CLI::Option* tools = syntax.Name("--tools", "FILE", "The functions that the model may call, as JSON", a.tools);
  for (CLI::Option* option : {
           schema,
           grammar->excludes(schema),
           pattern->excludes(schema, grammar),
           tools,
           syntax.Text("--tool-choice", "CHOICE", "auto, none, required, or a tool's name", a.tool_choice),
           syntax.One("--parallel-tool-calls", "on|off", "off allows one call in a reply", take_parallel)->needs(tools),
           syntax.Flag("--parse-reply", "Keep reasoning apart from the answer, as the flags above do", a.parse_reply),
       }) {
    option->group("Structured output");
  }
}

void DeclareServe(Syntax& syntax, Arguments& a) {
  constexpr double kYear = 365 * 24 * 3600;
  ServeArguments& s = a.serve;
  const auto take_policy = [&s](const std::string& value) {
    s.drop_oldest = value == "drop-oldest";
    if (s.drop_oldest || value == "error") return;
    throw UsageError("--on-full needs error or drop-oldest, not \"" + OneLine(value) + "\".");
  };
  const auto take_state_memory = [&a](const std::string& value) {
    const std::string flag = "--state-memory";
    a.machine.Add("state_memory", IsNumber(value) ? NumberOf(flag, value) : BytesOf(flag, value));
  };
  syntax
      .Many("MODEL", "", "One or more, each as for `run`; NAME=MODEL renames one",
            [&a](const Values& all) { a.names = all; })
      ->expected(1, -1)
      ->allow_extra_args()
      ->required();
  for (CLI::Option* option : {
           syntax.Name("--host", "ADDRESS", "Where to listen (default: 127.0.0.1, this machine only)", s.host),
           syntax.Within("--port", "N", "0 takes any free one (default: 8080)", s.port, 0, 65535),
           syntax.Name("--api-key", "KEY", "Demand this key (default: LODGER_API_KEY)", s.api_key),
           syntax.Many("--allow-host", "NAME", "Also answer to this host name; may be repeated",
                       [&s](const Values& all) { s.hosts = all; }),
           syntax.Many("--allow-origin", "ORIGIN", "Let this site's pages call (CORS); may be repeated",
                       [&s](const Values& all) { s.origins = all; }),
           syntax.Within("--max-requests", "N", "Refuse more than this many at once (default: 128)", s.max_requests, 1,
                         512),
           syntax.Within("--timeout", "SECONDS", "End a request after this long (default: 1,800)", s.timeout, 1.0,
                         kYear),
           syntax.Within("--unload-after", "SECONDS", "Unload an idle model; 0 is never (default: 900)", s.unload_after,
                         0.0, kYear),
           syntax.One("--memory", "SIZE", "For all loaded models, as in 8GB, or in MB (default: what is free)",
                      [&s](const std::string& value) { s.memory_bytes = ServerMemoryOf(value); }),
           syntax.One("--state-memory", "SIZE", "For each model's contexts, as in 2GB, or in bytes", take_state_memory),
           syntax.Name("--chat-template", "FILE", "Use this Jinja template for the first model", a.template_file),
           syntax.One("--on-full", "error|drop-oldest", "For a chat that is too long, unless its request says",
                      take_policy),
       }) {
    option->group("Serving");
  }
  syntax.Planning();
  syntax.Caching();
  syntax.Adapters(/*several=*/true);
  syntax.Speculation();
}

void DeclarePull(Syntax& syntax, Arguments& a) {
  syntax.Name("MODEL", "", "owner/repo[:QUANT]", a.model)->required();
  syntax.Name("--quant", "Q", "Pick this file of a GGUF repository", a.quant);
  syntax.JsonFlag();
}

void DeclareList(Syntax& syntax, Arguments& /*arguments*/) { syntax.JsonFlag(); }

void DeclareRemove(Syntax& syntax, Arguments& a) {
  syntax.Many("MODEL", "", "owner/repo, or owner/repo:QUANT for one file", [&a](const Values& all) { a.names = all; })
      ->expected(1, -1)
      ->allow_extra_args();
  syntax.Flag("--packed", "Remove all packed weights, which later starts make again", a.packed);
  syntax.JsonFlag();
}

void DeclareTokenize(Syntax& syntax, Arguments& a) {
  syntax.Model();
  syntax.Flag("--special", "Read the spellings of control tokens as those tokens", a.special);
  syntax.JsonFlag();
}

void DeclareDetokenize(Syntax& syntax, Arguments& a) {
  syntax.Model();
  syntax.Flag("--special", "Spell out control tokens", a.special);
  syntax.JsonFlag();
}

// With --file, the first positional argument is the request. TemplateCommand sorts that out.
void DeclareTemplate(Syntax& syntax, Arguments& a) {
  syntax.Name("MODEL", "", kModelHelp, a.model);
  syntax.Name("REQUEST", "", "A JSON file with OpenAI's chat body; - for standard input", a.file);
  syntax.Name("--file", "T.jinja", "Use this template instead of a model's", a.template_file);
  syntax.JsonFlag();
}

void DeclareTexts(Syntax& syntax, Arguments& a) {
  const auto take_texts = [&a](const Values& texts) {
    for (const std::string& text : texts) a.texts.push_back(CheckedText("TEXT", text));
  };
  syntax.Many("TEXT", "", "Without any, each line of standard input is one", take_texts)
      ->expected(1, -1)
      ->allow_extra_args();
  syntax.Flag("--truncate", "Cut a text that is too long, instead of refusing it", a.request);
  syntax.String("--prompt-name", "NAME", "Begin with this one of the model's own prompts", a.request);
  syntax.JsonFlag();
  syntax.Planning("The most tokens in a text (default: the model's own limit, at most 8,192)");
  syntax.Caching();
  syntax.Adapters();
}

void DeclareEmbed(Syntax& syntax, Arguments& a) {
  syntax.Model();
  DeclareTexts(syntax, a);
  syntax.One("--normalize", "on|off", "Scale each vector to length 1 (default: as the model says)",
             [&a](const std::string& value) { a.request.Add("normalize", SwitchOf("--normalize", value)); });
}

void DeclareRerank(Syntax& syntax, Arguments& a) {
  syntax.Model();
  syntax.Text("QUERY", "", "What the texts should answer", a.prompt)->required();
  DeclareTexts(syntax, a);
}

void DeclareInspect(Syntax& syntax, Arguments& a) {
  syntax.Model();
  syntax.Flag("--plan", "Print the compiled steps", a.plan);
  syntax.JsonFlag();
  syntax.Planning();
  syntax.Adapters();
  syntax.Speculation();
}

void DeclareQuantize(Syntax& syntax, Arguments& a) {
  syntax.Model();
  syntax.Name("OUT", "", "The GGUF file to write", a.file)->required();
  syntax.Name("--quant", "Q", "Q8_0, Q6_K, Q5_K_M, Q4_K_M or Q4_0", a.quant)->required();
  syntax.JsonFlag();
  syntax.Threads();
}

void DeclarePerplexity(Syntax& syntax, Arguments& a) {
  syntax.Model();
  syntax.Name("FILE", "", "A text file; - for standard input", a.file)->required();
  syntax.Name("--against", "MODEL", "Add the KL divergence from this model", a.against);
  syntax.JsonFlag();
  syntax.Planning("Tokens in a window (default: 512)");
  syntax.Caching();
  syntax.Adapters();
}

void DeclareBench(Syntax& syntax, Arguments& a) {
  syntax.Model();
  syntax.Number("--prompt", "N", "Tokens of prompt; 0 skips it (default: 512)", a.request);
  syntax.Number("--generate", "N", "Tokens to generate; 0 skips it (default: 128)", a.request);
  syntax.Number("--depth", "N", "Tokens already in the context (default: 0)", a.request);
  syntax.Number("--parallel", "N", "Sequences generated at once (default: 1)", a.request);
  syntax.Number("--repeat", "N", "Rounds to take the median of (default: 3)", a.request);
  syntax.Flag("--steps", "Show the time of each kind of step", a.request);
  syntax.JsonFlag();
  syntax.Planning();
  syntax.Caching();
  syntax.Adapters();
}

void DeclareDoctor(Syntax& syntax, Arguments& a) {
  syntax.Name("MODEL", "", "Also tell whether this model can run and fits in memory", a.model);
  syntax.JsonFlag();
  syntax.Planning();
  syntax.Adapters();
  syntax.Speculation();
}

struct CommandEntry {
  const char* name;
  const char* help;
  void (*declare)(Syntax&, Arguments&);
  Command run;
};

constexpr std::array<CommandEntry, 15> kCommands = {{
    {"run", "Chat, or answer a prompt once", DeclareRun, RunCommand},
    {"serve", "Serve the OpenAI and Anthropic APIs, and a chat page", DeclareServe, ServeCommand},
    {"pull", "Download a model, or bring it up to date", DeclarePull, PullCommand},
    {"list", "List the downloaded models", DeclareList, ListCommand},
    {"rm", "Remove downloaded models", DeclareRemove, RemoveCommand},
    {"tokenize", "Print the token ids of standard input", DeclareTokenize, TokenizeCommand},
    {"detokenize", "Print the text of the token ids on standard input", DeclareDetokenize, DetokenizeCommand},
    {"template", "Print the prompt that a chat request makes", DeclareTemplate, TemplateCommand},
    {"embed", "Print a vector for each text", DeclareEmbed, EmbedCommand},
    {"rerank", "Sort texts by how well they answer a query", DeclareRerank, RerankCommand},
    {"inspect", "Show a model's contents and the memory it needs", DeclareInspect, InspectCommand},
    {"quantize", "Write a quantised GGUF file", DeclareQuantize, QuantizeCommand},
    {"perplexity", "Measure how well a model predicts a text", DeclarePerplexity, PerplexityCommand},
    {"bench", "Measure prompt and generation speed", DeclareBench, BenchCommand},
    {"doctor", "Check this machine, and say what to fix", DeclareDoctor, DoctorCommand},
}};

}  // namespace

Command ParseCommandLine(const Values& words, Arguments& arguments) {
  CLI::App app("Language models on your own machine.", "lodger");
  app.set_version_flag("--version", std::string("lodger ") + lodger_version(), "Print the version and exit");
  app.footer("Example: lodger run HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0");
  app.allow_windows_style_options(false);
  app.require_subcommand(0, 1);
  const std::string first = words.empty() ? "" : words[0];
  const CommandEntry* chosen = nullptr;
  for (const CommandEntry& entry : kCommands) {
    Syntax syntax(app.add_subcommand(entry.name, entry.help)->group("Commands")->footer(""), arguments);
    if (first != entry.name) continue;
    entry.declare(syntax, arguments);
    chosen = &entry;
  }
  if (chosen == nullptr && !words.empty() && !first.starts_with('-')) {
    throw UsageError("\"" + OneLine(first) + "\" is not a command. See `lodger --help`.");
  }
  Values reversed;
  for (size_t i = words.size(); i-- > 0;) reversed.push_back(i == 0 ? first : Marked(words[i]));
  try {
    app.parse(reversed);
  } catch (const CLI::CallForHelp&) {
    Print(app.help());
    return nullptr;
  } catch (const CLI::CallForVersion& version) {
    Print(std::string(version.what()) + "\n");
    return nullptr;
  } catch (const CLI::ParseError& error) {
    const Values extras = app.remaining(true);
    const bool stray_words = first == "run" && !extras.empty() && extras[0].starts_with(kMark);
    std::string reason = error.what();
    std::erase(reason, kMark);
    if (reason.starts_with("lodger: ") || reason.starts_with(first + ": ")) reason.erase(0, reason.find(' ') + 1);
    throw UsageError(reason + ". " + (stray_words ? "A prompt of several words needs quotes. " : "") + "See `lodger " +
                     (chosen != nullptr ? first + " " : "") + "--help`.");
  }
  if (chosen == nullptr) throw UsageError("A command is needed.\n\n" + std::string(Trimmed(app.help())));
  return chosen->run;
}

}  // namespace lodger::app
