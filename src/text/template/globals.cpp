// The functions that every template can call.
#include <algorithm>
#include <memory>

#include "base/utf8.h"
#include "text/template/builtins.h"
#include "text/template/formatting.h"
#include "text/template/operators.h"
#include "text/template/printing.h"

namespace lodger::jinja {
namespace {

Dict MakeDict(const Call& call) {
  const std::vector<Value>& positional = call.arguments.positional;
  if (positional.size() > 1) Raise(call.name, " takes one argument without a name at most.");
  Dict dict(call.budget);
  for (const Value& source : positional) {
    source.RequireDefined();
    for (const Value& pair : source.is_dict() ? Pairs(call.budget, source.dict()) : Items(call.budget, source)) {
      const std::vector<Value> halves = Items(call.budget, pair);
      if (halves.size() != 2) call.FailType("pairs", pair);
      dict.Set(halves[0], halves[1]);
    }
  }
  for (const auto& [name, value] : call.arguments.named) dict.Set(name, value);
  return dict;
}

Value MakeNamespace(Rendering& rendering, const Call& call) {
  const Dict initial = MakeDict(call);
  Dict& attributes = rendering.namespaces.emplace_back(call.budget);
  for (const auto& [name, value] : initial.entries()) SetInNamespace(attributes, name, value);
  return Value::Namespace(attributes);
}

Value MakeRange(Rendering& /*rendering*/, const Call& call) {
  for (const Value& bound : call.arguments.positional) {
    if (!bound.is_whole()) call.FailType("an integer", bound);
  }
  if (!call.Given(1)) return Value::Range(call.budget, 0, call.Integer(0), 1);
  return Value::Range(call.budget, call.Integer(0), call.Integer(1), call.Integer(2, 1));
}

// The message is the model maker's word to the user, so more of it is shown than Quoted would show.
Value RaiseException(Rendering& /*rendering*/, const Call& call) {
  constexpr int64_t kShownCharacters = 1000;
  const Value message = ToString(call.budget, call[0]);
  const std::string_view text =
      message.bytes().substr(0, ClampedOffsetOf(call.budget, message.text(), kShownCharacters));
  std::string shown;
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = DecodeUtf8(text, at);
    AppendUtf8(shown, next.code < 0x20 || (next.code >= 0x7f && next.code < 0xa0) ? U' ' : next.code);
    at += next.size;
  }
  Raise("it says \"", shown, text.size() < message.bytes().size() ? "...\"" : "\"");
}

// Gives nothing when first called, and its separator from then on.
class Joiner final : public Object {
 public:
  Joiner(Budget& budget, Value separator) : budget_(budget), separator_(std::move(separator)) {}

  Value Invoke(const Arguments& /*arguments*/) override {
    return std::exchange(used_, true) ? separator_ : Value::String(budget_, "", true);
  }

 private:
  Budget& budget_;
  Value separator_;
  bool used_ = false;
};

Value MakeJoiner(Rendering& /*rendering*/, const Call& call) {
  const Value separator = call.Given(0) ? call[0] : Value::String(call.budget, ", ", true);
  return Value::Of(std::make_shared<Joiner>(call.budget, separator), separator.depth());
}

Value Refuse(Rendering& /*rendering*/, const Call& call) { Unsupported("the function ", Quoted(call.name)); }

struct Global {
  Builtin signature;
  Value (*run)(Rendering& rendering, const Call& call);
};

constexpr auto kGlobals = std::to_array<Global>({
    {{"cycler", "*"}, Refuse},
    {{"dict", "*"}, [](Rendering&, const Call& c) { return Value::Of(MakeDict(c)); }},
    {{"joiner", "sep?"}, MakeJoiner},
    {{"lipsum", "*"}, Refuse},
    {{"namespace", "*"}, MakeNamespace},
    {{"raise_exception", "message"}, RaiseException},
    {{"range", "start stop? step?"}, MakeRange},
    {{"strftime_now", "format"}, [](Rendering& r, const Call& c) { return FormatTime(c.budget, c.String(0), r.now); }},
});

class Function final : public Object {
 public:
  Function(Rendering& rendering, const Global& global) : rendering_(rendering), global_(global) {}

  Value Invoke(const Arguments& arguments) override {
    return global_.run(rendering_, Call(global_.signature, rendering_.budget, Value(), arguments));
  }

 private:
  Rendering& rendering_;
  const Global& global_;
};

}  // namespace

Value FindGlobal(Rendering& rendering, std::string_view name) {
  for (const Global& global : kGlobals) {
    if (global.signature.name == name) return Value::Of(std::make_shared<Function>(rendering, global));
  }
  return {};
}

void SetInNamespace(Dict& attributes, const Value& name, const Value& value) {
  if (name.is_string() && name.bytes().starts_with('_')) {
    Raise("a namespace cannot hold ", Quoted(name.bytes()), ", since the name starts with an underscore.");
  }
  attributes.Set(name, value);
}

}  // namespace lodger::jinja
