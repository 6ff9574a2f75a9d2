"""--schema, --grammar, --regex and --tools, on a random model: what is right in a reply is the constraint's work."""

import json
import re

import pytest

from tests.cli.tiny import THINK_Z

SCHEMA = {
    "type": "object",
    "properties": {"città": {"enum": ["Roma", "模型"]}, "on": {"type": "boolean"}},
    "required": ["città", "on"],
    "additionalProperties": False,
}
FITTING = [{"città": name, "on": on} for name in ("Roma", "模型") for on in (True, False)]
FLAT = {"name": "visit", "description": "Goes there.", "parameters": SCHEMA}
WRAPPED = {"type": "function", "function": FLAT}
GRAMMAR = '# Two lines.\nroot ::= word " " word\nword ::= "sì" | "no"\n'
THINKING = [f"--logit-bias={json.dumps(THINK_Z['logit_bias'])}", f"--presence-penalty={THINK_Z['presence_penalty']}"]


@pytest.fixture
def save(tmp_path):
    def save(content, encoding="utf-8", newline="\n"):
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, indent=1)
        (tmp_path / "file").write_text(text, encoding=encoding, newline=newline)
        return "file"

    return save


@pytest.fixture
def run(lodger, model):
    return lambda *flags, **options: lodger("run", model, "Go.", "--seed=1", *flags, **options)


def test_a_reply_follows_each_kind_of_constraint(run, save):
    result = run("--schema", save(SCHEMA))
    assert json.loads(result.stdout) in FITTING and not result.stderr
    assert run("--schema", "-", stdin=json.dumps(SCHEMA).encode()).stdout == result.stdout
    assert re.fullmatch("(sì|no) (sì|no)\n", run("--grammar", save(GRAMMAR)).stdout.decode())
    assert re.fullmatch(rb"-[0-9]{3}\n", run("--raw", "--regex=-[0-9]{3}").stdout)


@pytest.mark.parametrize(("flag", "content"), [("--schema", SCHEMA), ("--grammar", GRAMMAR), ("--tools", [FLAT])])
def test_files_work_as_people_save_them(run, save, flag, content):
    choice = ["--tool-choice", "visit"] if flag == "--tools" else []
    forms = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
    assert len({run(flag, save(content, *form), *choice).stdout for form in forms}) == 1


def test_a_schema_may_come_in_either_of_openai_s_wrappers(run, save):
    inner = {"name": "place", "strict": True, "schema": SCHEMA}
    forms = [SCHEMA, inner, {"type": "json_schema", "json_schema": inner}]
    assert len({run("--schema", save(form)).stdout for form in forms}) == 1


def test_every_form_of_a_tools_file_gives_the_same_call(run, save):
    mcp = {"name": "visit", "description": "Goes there.", "inputSchema": SCHEMA}
    forms = [[WRAPPED], {"tools": [WRAPPED]}, WRAPPED, [FLAT], FLAT, [{"type": "function"} | FLAT], {"tools": [mcp]}]
    [line] = {run("--tools", save(form), "--tool-choice", "visit").stdout for form in forms}
    assert line.count(b"\n") == 1 and json.loads(line) in [{"name": "visit", "arguments": each} for each in FITTING]

    reply = json.loads(run("--tools", save([FLAT]), "--tool-choice", "visit", "--json").stdout)
    [call] = reply["tool_calls"]
    assert (reply["text"], reply["finish_reason"], call["name"]) == ("", "tool_calls", "visit") and call["id"]
    assert json.loads(call["arguments"]) == json.loads(line)["arguments"]
    noted = run("--tools", save({"tools": [FLAT], "tool_choice": "none"}), "--max-tokens", 1)
    assert b'Only "tools" is read' in noted.stderr


@pytest.mark.parametrize(
    ("flag", "content", "status", "cause"),
    [
        ("--schema", " \n", 1, "file is empty"),
        ("--schema", "null", 1, "file is not a schema"),
        ("--schema", '{"type": "object",}', 1, "file is not valid JSON"),
        ("--schema", '{}, "temperature": 1', 1, "file is not valid JSON"),
        ("--schema", {"properties": {"a": {"type": "text"}}}, 2, "/properties/a"),
        ("--schema", {"contains": {}}, 1, "/contains"),
        ("--grammar", "", 1, "file is empty"),
        ("--grammar", "root ::= absent", 2, "absent"),
        ("--tools", [], 1, "file has no tools"),
        ("--tools", SCHEMA, 1, "file has no tools"),
        ("--tools", [FLAT, FLAT], 2, 'repeats the name "visit"'),
        ("--tools", '[{"name": "f", "parameters": ' + "[" * 999 + "]" * 999 + "}]", 1, "128"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_refused(lodger, model, save, flag, content, status, cause):
    assert cause in lodger.error("run", model, "Go.", flag, save(content), status=status)


def test_a_reply_can_be_kept_to_one_call(run, save, tokenizer):
    flags = ["--tools", save([FLAT]), "--tool-choice=required", "--max-tokens=400"]
    flags += ["--logit-bias", f"{tokenizer.token_to_id('</s>')}=-100"]
    calls = [run(*flags, "--parallel-tool-calls", switch).stdout.count(b"\n") for switch in ("off", "on")]
    assert calls[0] == 1 < calls[1]


def test_a_wrong_choice_is_refused_before_the_model_is_read(lodger, save):
    error = lodger.error("run", "absent.gguf", "Go.", "--tools", save([FLAT]), "--tool-choice", "vist", status=2)
    assert '--tool-choice names "vist"' in error


def test_a_cut_reply_is_said_to_be_and_half_a_call_is_not_printed(run, save):
    assert b"cut at --max-tokens" in run("--schema", save(SCHEMA), "--max-tokens", 3).stderr
    long = {"name": "f", "parameters": {"properties": {"a": {"const": "Z" * 500}}, "required": ["a"]}}
    flags = ["--tools", save([long]), "--tool-choice", "required", "--max-tokens", 200]
    result = run(*flags)
    assert result.stdout == b"" and b"cut at --max-tokens" in result.stderr
    reply = json.loads(run(*flags, "--json").stdout)
    assert reply["finish_reason"] == "length" and reply["tool_calls"][0]["arguments"].endswith("ZZZ")


def test_reasoning_stays_out_of_a_constrained_reply(lodger, thinker, save):
    flags = ["run", thinker, "Go.", *THINKING, "--seed=1"]
    result = lodger(*flags, "--schema", save(SCHEMA))
    assert json.loads(result.stdout) in FITTING and result.stderr == b"Z\n"
    reply = lodger.json(*flags, "--schema", "file")
    assert (reply["reasoning"], reply["text"] + "\n", reply["tool_calls"]) == ("Z", result.stdout.decode(), [])


def test_reasoning_stays_in_a_free_reply_unless_that_is_parsed(lodger, thinker):
    flags = ["run", thinker, "Go.", *THINKING, "--max-tokens", 2]
    for more, parts in (([], ("", "Z</think>")), (["--parse-reply"], ("Z", ""))):
        reply = lodger.json(*flags, *more)
        assert (reply["reasoning"], reply["text"]) == parts
        assert reply["reasoning_tokens"] == (2 if more else 0)
