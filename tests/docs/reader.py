"""Does what a page says, block by block, in a folder of its own. It reaches only servers that it has started."""

import json
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.docs.belongings import REQUEST

TIMEOUT_SECONDS = 120
SERVE = re.compile(r"(\w+=\S+ )*(\S*/)?lodger serve ")
ADDRESS = re.compile(r"\b(?:127\.0\.0\.1|localhost):(\d+)")
DEFAULT_PORT = "8080"


def commands_in(script):
    """A shell script's commands, each of which may take several lines."""
    command = ""
    for line in script.replace("\\\n", " ").splitlines(keepends=True):
        command += line
        document = re.search(r"<<-?'?(\w+)", command)
        if document:
            whole = line.strip() == document[1]
        else:
            try:
                whole = shlex.split(command, comments=True)[-1:] not in (["|"], ["&&"])
            except ValueError:
                whole = False
        if whole:
            yield command.strip()
            command = ""
    assert not command, f"This command does not end: {command}"


def values_in(text):
    """One JSON value, or one on each line."""
    try:
        return [json.loads(text)]
    except json.JSONDecodeError:
        return [json.loads(line) for line in text.splitlines()]


class Reader(ExitStack):
    """Each method that RUNNERS names runs a sample, fails if that does, and gives what it printed."""

    def __init__(self, folder, environment, prefix, tool):
        super().__init__()
        self.folder, self.environment, self.prefix, self.tool = folder, dict(environment), prefix, tool
        self.ports = {}  # as the page has it: as the system chose it
        self.interpreter = None

    def read(self, block):
        assert block.language in RUNNERS, f"{block.place}: nothing runs '{block.language}'. See tests/docs/pages.py."
        try:
            return RUNNERS[block.language](self, block.text)
        except Exception as error:
            error.add_note(f"The sample at {block.place}:\n{block.text}")
            raise

    def execute(self, *command, stdin=""):
        options = {"cwd": self.folder, "env": self.environment, "timeout": TIMEOUT_SECONDS, "errors": "replace"}
        result = subprocess.run(command, input=stdin, capture_output=True, **options)
        assert result.returncode == 0, f"{command} gave {result.returncode}:\n{result.stdout}{result.stderr}"
        return result.stdout

    def start(self, *command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = self.enter_context(
            subprocess.Popen(command, cwd=self.folder, env=self.environment, **pipes, **options)
        )
        self.callback(process.kill)
        return process

    def serve(self, command):
        port = re.search(r"--port (\d+)", command)
        command = re.sub(r"--port \d+|\s+#.*|&", "", command)
        # A page may listen on every interface, which a test should not.
        command = re.sub(r"--host \S+", "", command)
        url = self.start(self.tool("bash"), "-c", f"exec env {command} --port 0").stdout.readline()
        assert ADDRESS.search(url), f"The server did not start: {command}"
        self.ports[port[1] if port else DEFAULT_PORT] = ADDRESS.search(url)[1]

    def redirected(self, text, flags=""):
        """Starts a server at each address where the page has started none."""
        for port in ADDRESS.findall(text):
            if port not in self.ports:
                self.serve(f"lodger serve smol=model.gguf --port {port} {flags}")
        return ADDRESS.sub(lambda address: f"127.0.0.1:{self.ports[address[1]]}", text)

    def local(self, text):
        assert not re.search(r"https?://(?!(127\.0\.0\.1|localhost):\d)", text), "A sample may reach only loopback."
        return self.redirected(text)

    def shell(self, script):
        printed = ""
        for command in commands_in(script):
            assert not re.match(r"(sudo|make|pip|apt|adb)\b", command), f"Say which suite runs this: {command}"
            if SERVE.match(command):
                self.serve(command)
            elif command.startswith("export "):
                exported = self.execute(self.tool("bash"), "-c", f"{command}\nenv -0")
                self.environment = dict(pair.split("=", 1) for pair in exported.split("\0")[:-1])
            else:
                printed += self.execute(self.tool("bash"), "-eo", "pipefail", "-c", self.local(command), stdin="Hi\n")
        return printed

    def python(self, source):
        self.interpreter = self.interpreter or self.start(sys.executable, Path(__file__).with_name("interpreter.py"))
        print(json.dumps(["sample", self.local(source), self.environment]), file=self.interpreter.stdin, flush=True)
        printed, error = json.loads(self.interpreter.stdout.readline())
        assert error is None, error
        return printed

    def compiled(self, compiler, standard, name, source):
        (self.folder / name).write_text(source)
        (library,) = self.prefix.rglob("liblodger.so")
        flags = [standard, f"-I{self.prefix}/include", name, library, f"-Wl,-rpath,{library.parent}"]
        self.execute(self.tool(compiler), *flags, "-o", "sample")
        return self.execute("./sample", "model.gguf")

    def c(self, source):
        return self.compiled(
            "cc", "-std=c99", "sample.c", program_of(source, ["lodger/lodger.h", "stdio.h", "string.h"])
        )

    def cpp(self, source):
        path = "embedder" if ".Embed(" in source else "reranker" if ".Rerank(" in source else "model.gguf"
        program = program_of(source, ["lodger/lodger.hpp", "cstdio"], f'lodger::Model model("{path}");')
        return self.compiled("c++", "-std=c++17", "sample.cpp", program)

    def cmake(self, source):
        project = Path(tempfile.mkdtemp(dir=self.folder))
        start = "cmake_minimum_required(VERSION 3.22)\nproject(App C)\nadd_executable(app ../examples/chat.c)\n"
        (project / "CMakeLists.txt").write_text(start + source)
        self.execute(self.tool("cmake"), "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.execute(self.tool("cmake"), "--build", project / "build")
        return self.execute(project / "build/app", "model.gguf")

    def send(self, request):
        """Through the C example, which hands its argument to the library."""
        program = self.folder / "send"
        if not program.exists():
            self.c((self.folder / "examples/chat.c").read_text())
            (self.folder / "sample").rename(program)
        return self.execute(program, "model.gguf", json.dumps(request))

    def json(self, text):
        printed = ""
        for value in values_in(text):
            keys = set(value) if isinstance(value, dict) else set()
            if keys & {"messages", "prompt"}:
                printed += self.send(value)
            elif "properties" in keys:
                printed += self.send(REQUEST | {"schema": value, "max_tokens": 64})
            elif keys & {"input", "query"}:
                call = "Embed" if "input" in keys else "Rerank"
                printed += self.cpp(f'std::puts(model.{call}(R"json({json.dumps(value)})json").Next().event->c_str());')
        return printed

    def gbnf(self, grammar):
        return self.send(REQUEST | {"grammar": grammar, "max_tokens": 64})

    def jinja(self, template):
        (self.folder / "sample.jinja").write_text(template)
        return self.shell("lodger template --file sample.jinja request.json")

    def nginx(self, settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        host = re.search(r"server_name (\S+);", settings)[1]
        settings = self.redirected(settings, f"--allow-host {host}")
        settings = re.sub(r"\blisten [^;]*", f"listen 127.0.0.1:{port}", settings)
        folders = "".join(f"{use}_temp_path tmp;" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        user = f"{self.folder.owner()} {self.folder.group()}"
        start = f"daemon off; master_process off; user {user}; pid nginx.pid; events {{}}"
        (self.folder / "nginx.conf").write_text(f"{start}\nhttp {{ access_log off; {folders}\n{settings}}}")
        process = self.start(self.tool("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr")
        while not (self.folder / "nginx.pid").exists():
            assert process.poll() is None, "nginx did not start"
            time.sleep(0.02)
        url = f"http://127.0.0.1:{port}/v1/chat/completions"
        return self.execute(
            self.tool("curl"), "-H", f"Host: {host}", "--json", json.dumps(REQUEST | {"model": "smol"}), url
        )


def program_of(source, headers, given=""):
    """A fragment of C or C++ becomes the body of main."""
    if re.search(r"\bmain\(", source):
        return source
    includes = re.findall(r"^#include.*", source, re.MULTILINE) + [f"#include <{name}>" for name in headers]
    body = re.sub(r"^#include.*", "", source, flags=re.MULTILINE)
    return "\n".join([*includes, "int main(void) {", given, "{", body, "}", "}\n"])


RUNNERS = {
    "c": Reader.c,
    "cmake": Reader.cmake,
    "cpp": Reader.cpp,
    "gbnf": Reader.gbnf,
    "jinja": Reader.jinja,
    "json": Reader.json,
    "nginx": Reader.nginx,
    "python": Reader.python,
    "sh": Reader.shell,
}
