"""Wrong command lines exit with 2 and name the fault. No option is accepted and ignored."""

import os
import re

import pytest

COMMANDS = ["run", "pull", "list", "rm", "tokenize", "template", "inspect", "quantize", "perplexity", "bench"]
COMMANDS += ["embed", "rerank", "detokenize", "doctor"]


def test_help_lists_every_command_and_each_has_its_own(lodger):
    overview = lodger("--help").stdout.decode()
    for command in COMMANDS:
        assert re.search(rf"^  {command} ", overview, re.MULTILINE)
        result = lodger(command, "--help")
        assert b"--json" in result.stdout and not result.stderr


def test_every_option_is_in_the_manual(lodger, pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "cli.md").read_text(encoding="utf-8")
    for command in COMMANDS:
        flags = set(re.findall(r"--[a-z-]+", lodger(command, "--help").stdout.decode()))
        assert not [flag for flag in flags if not re.search(rf"{flag}(?![a-z-])", manual)]


def test_version(lodger):
    assert re.fullmatch(rb"lodger \d+\.\d+\.\d+\S*\n", lodger("--version").stdout)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "A command is needed"),
        ("chat", '"chat" is not a command'),
        ("--json list", "--json"),
        ("run", "MODEL is required"),
        ("run M", "The prompt is empty"),
        ("run M two words", "needs quotes"),
        ("run M hi --temprature 1", "not expected: --temprature 1. See `lodger run --help`"),
        ("run M hi --temperature", "--temperature"),
        ("run M hi --temperature warm", '--temperature needs a number, not "warm"'),
        ("run M hi --temperature 0,7", '--temperature needs a number, not "0,7"'),
        ("run M hi --temperature nan", "--temperature needs a number"),
        ("run M hi --temperature -1", "--temperature must be"),
        ("run M hi --top-p 1.5", "--top-p must be"),
        ("run M hi --think maybe", "--think needs on or off"),
        ("run M hi --think on --raw", "--think needs the chat template"),
        ("run M hi --top-k 1.5", "--top-k must be"),
        ("run M hi --max-tokens -1", "--max-tokens must be"),
        ("run M hi --logprobs -1 --json", "--logprobs must be"),
        ("run M hi --seed 1 --seed 2", "--seed was given more than once"),
        ("run M hi --logit-bias 5", "needs ID=BIAS"),
        ("run M hi --logit-bias 5=1 --logit-bias 5=2", "token 5 twice"),
        ("run M hi --logit-bias 9999=1", "9999"),
        ("run M hi --logprobs 2", "--json"),
        ("run M hi --raw --system s", "--system needs the chat template"),
        ("run M hi --threads 0", "--threads must be"),
        ("run M hi --context 0", "--context must be"),
        ("run M hi --device tpu", "tpu"),
        ("run M hi --kv q3", "q3"),
        ("run M hi --quant q9_9", "q9_9"),
        ("run M hi --no-cache --cache-dir c", "--no-cache"),
        ("run M hi --json=false", "json"),
        ("run M hi --draft M --speculate off", "--draft"),
        ("run M hi --draft-quant q8_0", "--draft-quant requires --draft"),
        ("run M hi --draft M --draft-quant q9_9", "q9_9"),
        ("run M hi --chat-template t.jinja --raw", "--chat-template needs the chat template"),
        ("run M hi --chat-template - --schema -", "Only one file"),
        ("run M hi --chat-template-kwargs [1]", "needs a JSON object"),
        ('run M hi --chat-template-kwargs {},"seed":1', "not valid JSON"),
        ("run M hi --chat-template-kwargs {mood:glad}", """such as '{"name": "value"}', not '{mood:glad}'"""),
        ("run M hi --parallel-tool-calls off", "--parallel-tool-calls requires --tools"),
        ("run M hi --regex a --ignore-eos", "--ignore-eos cannot go with --regex"),
        ("doctor --draft M", "need a MODEL"),
        ("run M hi --speculate always", "--speculate must be"),
        ("run M hi --gpu-memory 4 gigs", "gigs"),
        ("run M hi --gpu-memory 4X", "such as 4GB"),
        ("run M hi --gpu-memory -1", "such as 4GB"),
        ("run M hi --gpu-memory 1.5", "such as 4GB"),
        ("run M hi --lora a --lora b", "more than once"),
        ("run M hi --lora a=", "NAME=PATH"),
        ("run M hi --lora-scale 2", "--lora-scale requires --lora"),
        ("run M hi --on-full forget", "--on-full must be"),
        ("run M hi --on-full drop-oldest --raw", "--on-full can drop only"),
        ("run M hi --conversation c --raw", "--conversation needs the chat template"),
        ("serve M --on-full forget", "error or drop-oldest"),
        ("run M hi --schema s.json --regex a", "--schema excludes --regex"),
        ("run M hi --regex (a", "never closed"),
        ("run M hi --regex a --stop b", "--stop cannot go with --regex"),
        ("run M hi --tool-choice auto", "--tool-choice needs --tools"),
        ("run M hi --tools t.json --raw", "--tools needs the chat template"),
        ("run M hi --parse-reply --raw", "--parse-reply needs the chat template"),
        ("run M hi --tools - --schema -", "Only one file"),
        ("pull just-a-word", "not a hub name"),
        ("pull a/b:Q4_0 --quant Q8_0", "disagree"),
        ("list more", "more"),
        ("rm", "MODEL is required"),
        ("rm ../..", "not a hub name"),
        ("tokenize M --threads 2", "--threads"),
        ("template M", "REQUEST.json"),
        ("template M r.json --file t.jinja", "not both"),
        ("inspect M --seed 1", "--seed"),
        ("quantize M out.gguf", "--quant is required"),
        ("quantize M out.gguf --quant Q4_0 --kv q8_0", "--kv"),
        ("bench M --repeat 0", "--repeat must be"),
        ("bench M --temperature 1", "--temperature"),
    ],
)
def test_usage_error(lodger, model, line, cause):
    assert cause in lodger.error(*(model if word == "M" else word for word in line.split()), status=2)


def test_empty_and_broken_arguments_are_named(lodger, model, tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9")).symlink_to(model)
    assert "MODEL is empty" in lodger.error("run", "", "hi", status=2)
    assert "PROMPT is not valid UTF-8" in lodger.error("run", model, b"caf\xe9", status=2)
    assert "--draft is not valid UTF-8" in lodger.error("run", model, "hi", "--draft", b"caf\xe9", status=2)
    assert "empty" in lodger.error("run", model, "hi", "--stop", "", status=2)


def test_a_missing_model_gets_a_hint(lodger, model, tmp_path):
    (tmp_path / "tiny.gguf").touch()
    assert "Did you mean tiny.gguf?" in lodger.error("run", "tiyn.gguf", "hi")
    assert "write --quant Q8_0" in lodger.error("run", f"{model}:Q8_0", "hi")
    assert "not by its URL" in lodger.error("run", "https://huggingface.co/a/b", "hi")


def test_a_damaged_model_is_a_failure(lodger, gguf_model, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(gguf_model.read_bytes()[:-100])
    assert "cut short" in lodger.error("run", "cut.gguf", "hi")


def test_output_that_cannot_be_written_is_a_failure(lodger, model):
    with open("/dev/full", "wb") as full:
        assert "No space left" in lodger.error("inspect", model, stdout=full)


def test_a_reader_that_leaves_ends_the_command_quietly(lodger, model):
    reader, writer = os.pipe()
    os.close(reader)
    assert lodger("run", model, "hi", stdout=writer).stderr == b""
    os.close(writer)
