#include "chat/call_format.h"

#include <algorithm>

#include "text/template/characters.h"

namespace lodger {
namespace {

constexpr CallFormat kHermes = {
    .name = "Hermes",
    .signs = {"<tool_call>", "\"arguments"},
    .triggers = {"<tool_call>"},
    .opening = {"<tool_call>\n{\"name\": \"", "<tool_call>{\"name\": \""},
    .after_name = "\", \"arguments\": ",
    .after_arguments = {"}\n</tool_call>", "}</tool_call>"},
    .between = "\n<tool_call>\n{\"name\": \"",
};

// The first that fits a template is its format.
constexpr auto kCallFormats = std::to_array<CallFormat>({
    {
        .name = "Qwen XML",
        .signs = {"<tool_call>", "<function=", kTagOpen},
        .triggers = {"<tool_call>", "<function="},
        .opening = {"<tool_call>\n<function=", "<function="},
        .after_name = ">\n",
        .arguments = ArgumentStyle::kTags,
        .after_arguments = {"</function>\n</tool_call>"},
        .between = "\n<tool_call>\n<function=",
    },
    kHermes,
    {
        .name = "Llama 3",
        .signs = {"<|start_header_id|>", "ipython", "\"parameters\": "},
        .triggers = {"{\"name\"", "{\"type\": \"function\"", "<|python_tag|>"},
        .opening = {"{\"name\": \"", "{\"type\": \"function\", \"name\": \"", "<|python_tag|>{\"name\": \"",
                    "<|python_tag|>{\"type\": \"function\", \"name\": \""},
        .after_name = "\", \"parameters\": ",
        .after_arguments = {"}"},
        .only_at_start = true,
    },
    {
        .name = "Mistral",
        .signs = {"[TOOL_CALLS]", "[ARGS]"},
        .triggers = {"[TOOL_CALLS]"},
        .opening = {"[TOOL_CALLS]"},
        .after_name = "[ARGS]",
        .between = "[TOOL_CALLS]",
        .short_ids = true,
    },
    {
        .name = "Mistral Nemo",
        .signs = {"[TOOL_CALLS]"},
        .triggers = {"[TOOL_CALLS]"},
        .opening = {"[TOOL_CALLS][{\"name\": \"", "[TOOL_CALLS] [{\"name\": \""},
        .after_name = "\", \"arguments\": ",
        .after_arguments = {", \"id\": \"#########\"}", "}"},
        .between = ", {\"name\": \"",
        .closing = "]",
        .short_ids = true,
    },
    {
        .name = "Gemma 4",
        .signs = {"<|tool_call>call:", kGemmaQuote},
        .triggers = {"<|tool_call>"},
        .opening = {"<|tool_call>call:"},
        .arguments = ArgumentStyle::kGemma,
        .after_arguments = {"<tool_call|>"},
        .between = "<|tool_call>call:",
        .text_ends_turn = true,
    },
    {
        .name = "LFM2",
        .signs = {"List of tools: ", "<|im_start|>"},
        .triggers = {"<|tool_call_start|>"},
        .opening = {"<|tool_call_start|>["},
        .arguments = ArgumentStyle::kKeywords,
        .between = ", ",
        .closing = "]<|tool_call_end|>",
    },
});

}  // namespace

size_t MarkerAt(std::string_view text, std::span<const std::string_view> markers) {
  return std::ranges::find_if(markers, [&](std::string_view marker) { return text.starts_with(marker); }) -
         markers.begin();
}

const CallFormat* RecogniseCallFormat(std::string_view template_source) {
  const auto has = [&](std::string_view sign) { return template_source.find(sign) != std::string_view::npos; };
  for (const CallFormat& format : kCallFormats) {
    if (std::ranges::all_of(format.signs, has)) return &format;
  }
  return nullptr;
}

const CallFormat& GenericCallFormat() { return kHermes; }

bool IsNameByte(char byte) {
  const auto code = static_cast<uint8_t>(byte);
  return code > ' ' && code != 0x7f && code != 0xff &&
         std::string_view("\"\\<>[]{}(),").find(byte) == std::string_view::npos;
}

bool IsAlphanumeric(char byte) { return jinja::IsAsciiLetter(byte) || jinja::IsAsciiDigit(byte); }

}  // namespace lodger
